! Each of 4 threads touches 250 pages in a callee of outer(), and 70 in the same callee of other().
module parts
  implicit none
  integer(1), allocatable :: memory(:)
  integer :: used = 0
contains
  subroutine loop(pages)
    integer, intent(in) :: pages
    integer :: thread, page
    !$omp parallel do num_threads(4) schedule(static) private(page)
    do thread = 0, 3
      do page = 1, pages
        memory((used + thread * pages + page) * 65536) = 1
      end do
    end do
    used = used + 4 * pages
  end subroutine
  subroutine outer()
    call loop(250)
  end subroutine
  subroutine other()
    call loop(70)
  end subroutine
end module

program main
  use parts
  interface
    integer function prctl(option, value, a, b, c) bind(c)
      integer(8), value :: option, value, a, b, c
    end function
  end interface
  integer, parameter :: set_thp_disable = 41
  if (prctl(int(set_thp_disable, 8), 1_8, 0_8, 0_8, 0_8) /= 0) stop 1
  allocate(memory(2000 * 65536))
  call other()
  call outer()
  call other()
end program
