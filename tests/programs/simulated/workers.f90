! outer() has a callee start a parallel loop of 400 thousand stores.
module parts
  integer, volatile :: sink
contains
  subroutine loop()
    !$omp parallel do num_threads(2)
    do i = 1, 400000
      sink = 1
    end do
  end subroutine
  subroutine outer()
    call loop()
  end subroutine
end module

program main
  use parts
  call outer()
end program
