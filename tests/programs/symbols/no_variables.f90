! As no_variables.c.
module state
  integer :: counter = 0
contains
  subroutine job()
    counter = counter + 1
  end subroutine

  integer function answer()
    answer = 42
  end function

  subroutine only_calls()
    call job()
    call flush()
    call job()
  end subroutine
end module

program main
  use state
  call only_calls()
end program
