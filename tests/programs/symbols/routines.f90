! Each routine is called as many times as its comment says.
module grid
  integer, volatile :: sink
  interface
    module subroutine solve()
    end subroutine
  end interface
contains
  subroutine bound() bind(c, name="C_Side") ! 2
    sink = 1
  end subroutine
  subroutine host() ! 1
    call inner(); call inner(); call inner()
  contains
    subroutine inner() ! 3
      sink = 2
    end subroutine
  end subroutine
  subroutine step() ! 1
    sink = 7
  end subroutine
  subroutine step_twin() ! 2
    sink = 7
  end subroutine
end module

submodule (grid) details
contains
  module subroutine solve() ! 1
    call helper(); call helper(); call helper(); call helper()
  end subroutine
  subroutine helper() ! 4
    sink = 3
  end subroutine
end submodule

program routines
  use grid
  call solve()
  call bound(); call bound()
  call host()
  call inner()
  call step(); call step_twin(); call step_twin()
contains
  subroutine inner() ! 1
    sink = 4
  end subroutine
end program
