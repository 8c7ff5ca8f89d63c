! In each in_*() rank 0 works for 40 ms, and rank 1 waits for it through one of Fortran's bindings.
subroutine burn(rank)
  integer :: rank
  real :: began, now
  call cpu_time(began)
  now = began
  do while (rank == 0 .and. now < began + 0.04)
    call cpu_time(now)
  end do
end subroutine

subroutine in_old_binding(rank)
  use mpi
  integer :: rank, copy, error
  call burn(rank)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
end subroutine

subroutine in_f08(rank)
  use mpi_f08
  integer :: rank, total
  call burn(rank)
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
end subroutine

subroutine in_f08_test(rank)
  use mpi_f08
  integer :: rank
  logical :: is_done
  type(MPI_Request) :: request
  call burn(rank)
  call MPI_Ibarrier(MPI_COMM_WORLD, request)
  is_done = .false.
  do while (.not. is_done)
    call MPI_Test(request, is_done, MPI_STATUS_IGNORE)
  end do
end subroutine

program waits
  use mpi_f08
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call in_old_binding(rank)
  call in_f08(rank)
  call in_f08_test(rank)
  call MPI_Finalize()
end program
