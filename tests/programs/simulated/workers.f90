! outer() has a callee start a parallel loop of 400 thousand stores that miss the cache.
module parts
  integer, volatile :: columns(1024, 0:19, 0:1)
contains
  subroutine loop()
    !$omp parallel do num_threads(2)
    do i = 0, 399999
      columns(1, mod(i, 20), i / 200000) = 1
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
