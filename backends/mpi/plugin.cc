// The named axis "mpi", whose instances are the processes that mpirun has started.
//
// Every rank runs the same program on one thread, so all reach its sums in the same order.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <climits>
#include <cstdlib>
#include <mutex>

#include "tenon/plugins/kit.h"

namespace tenon::mpi {
namespace {

using plugins::KernelCall;

std::mutex turn;  // MPI is called by one thread at a time.

void check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length;
  MPI_Error_string(status, text, &length);
  throw ffi::Error("RuntimeError", std::string("MPI failed: ") + text);
}

// A rank that fails must not finalise: it would wait for the others, which wait for its sums.
// Leaving without that makes mpirun end the job.
void finish(int status, void*) {
  int is_finished;
  if (status == 0 && MPI_Finalized(&is_finished) == MPI_SUCCESS && !is_finished) MPI_Finalize();
}

// Below MPI_THREAD_SERIALIZED, only the thread that started MPI may call it.
void require_allowed_thread() {
  int level, is_main;
  check(MPI_Query_thread(&level));
  check(MPI_Is_thread_main(&is_main));
  if (level >= MPI_THREAD_SERIALIZED || is_main) return;
  throw ffi::Error("RuntimeError",
                   "MPI was started for one thread, and this is another; run the "
                   "model on that thread, or start MPI with MPI_THREAD_SERIALIZED");
}

// Not at load, since every program loads this plugin. The application may have started MPI itself.
MPI_Comm world() {
  static const MPI_Comm own = [] {
    int is_started, provided;
    check(MPI_Initialized(&is_started));
    if (!is_started) {
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
      on_exit(finish, nullptr);
    }
    require_allowed_thread();
    MPI_Comm copy;
    check(MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    check(MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN));
    return copy;
  }();
  require_allowed_thread();
  return own;
}

MPI_Datatype type_of(ffi::DType dtype) {
  if (dtype == ffi::float32) return MPI_FLOAT;
  if (dtype == ffi::float64) return MPI_DOUBLE;
  return dtype == ffi::int32 ? MPI_INT32_T : MPI_INT64_T;
}

void sum(const KernelCall& call) {
  const ffi::TensorView x = call.operand(0), total = call.result();
  const std::unique_lock lock(turn, std::try_to_lock);
  if (!lock)
    throw ffi::Error("RuntimeError",
                     "two threads use \"mpi\" at once, so the ranks could pair their sums wrongly");
  for (int64_t done = 0; done < x.size(); done += INT_MAX) {
    const size_t offset = done * size_of(x.dtype());
    check(MPI_Allreduce(
        static_cast<char*>(x.data()) + offset, static_cast<char*>(total.data()) + offset,
        std::min<int64_t>(x.size() - done, INT_MAX), type_of(x.dtype()), MPI_SUM, world()));
  }
}

void position(const KernelCall& call) {
  const std::lock_guard lock(turn);
  int rank;
  check(MPI_Comm_rank(world(), &rank));
  call.result().values<int64_t>()[0] = rank;
}

void scalar_integer(plugins::Inference& inference) { inference.add_result(ffi::int64, {}); }

}  // namespace
}  // namespace tenon::mpi

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  using namespace tenon;
  return plugins::plugin_of(
      host,
      {.name = "mpi",
       .version = "1.0.0",
       .score = 2,
       .kernels = {{"mpi.AxisSum", mpi::sum, {ffi::float32, ffi::float64, ffi::int32, ffi::int64}},
                   {"mpi.AxisIndex", mpi::position}},
       .operations = {{"mpi.AxisSum", 1, plugins::like_first_operand},
                      {"mpi.AxisIndex", 0, mpi::scalar_integer}}});
}
