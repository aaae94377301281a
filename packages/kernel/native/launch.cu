#include <warpline/parallel.h>

#include <map>
#include <mutex>

#include "block_sum.h"
#include "interpreter.h"
#include "launch.h"
#include "module.h"

namespace wl::kernel {
namespace {

#if defined(WL_EMULATED)

// The emulator runs C++, not PTX. So its kernel is the interpreter, working on the emulated device's memory.
WL_DEVICE void interpret_block(const Task& task) {
  interpret(task, blockIdx.x, blockIdx.x + 1);
}

void run_on_gpu(const Stream& stream, const Launch& arguments) {
  launch<interpret_block, 1>(stream, {arguments.blocks()}, Task(stream, arguments));
}

#elif defined(WL_CUDA_SOURCE)

// The driver compiles the PTX, so users need no toolkit.
cudaKernel_t load_kernel(const std::string& ptx) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<const std::string*, cudaKernel_t>;
  const std::lock_guard lock(mutex);
  cudaKernel_t& entry = loaded[&ptx];
  if (!entry) {
    cudaLibrary_t library;
    check_cuda(cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    check_cuda(cudaLibraryGetKernel(&entry, library, "row_function"));
  }
  return entry;
}

// The kernel's one parameter, in the order that src/backends/ptx.ts reads it.
std::vector<uint64_t> pack_parameters(const Stream& stream, const Launch& arguments) {
  const Faults faults = stream.faults();
  std::vector<uint64_t> words(sizeof(Extent) / sizeof(uint64_t));
  std::memcpy(words.data(), &arguments.extent, sizeof(Extent));
  words.insert(words.end(), {bit_cast<uint64_t>(faults.earliest), bit_cast<uint64_t>(faults.raised),
                             faults.site, bit_cast<uint64_t>(stream.counters())});
  for (const Binding& binding : arguments.bindings)
    words.push_back(bit_cast<uint64_t>(binding.address(stream)));
  for (const double number : arguments.numbers) words.push_back(bit_cast<uint64_t>(number));
  return words;
}

// A multiprocessor serves scattered accesses one at a time, so such a program is spread over all of them.
int threads_per_block(const Stream& stream, const Launch& arguments, const Ptx& ptx) {
  if (ptx.needs_whole_blocks) return kBlockLanes;
  int64_t lanes = arguments.extent.lanes;
  if (ptx.is_scattered) lanes = smaller(lanes, ceil_div(lanes * arguments.members, stream.processors()));
  return static_cast<int>(smaller<int64_t>(ceil_div(lanes, kWarpLanes) * kWarpLanes, kBlockLanes));
}

void run_on_gpu(const Stream& stream, const Launch& arguments) {
  const bool overlaps = stream.raw().capability >= 90;
  const Ptx& ptx = module_of(arguments.module).ptx;
  cudaLaunchAttribute overlap = {};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;

  const int threads = threads_per_block(stream, arguments, ptx);
  cudaLaunchConfig_t config = {};
  config.gridDim =
      dim3(static_cast<unsigned>(ceil_div(arguments.extent.lanes, threads * ptx.lanes_per_thread)),
           arguments.members);
  config.blockDim = dim3(threads);
  config.stream = static_cast<cudaStream_t>(stream.raw().cuda_stream);
  config.attrs = &overlap;
  config.numAttrs = overlaps;
  std::vector<uint64_t> words = pack_parameters(stream, arguments);
  void* parameters[] = {words.data()};
  check_cuda(cudaLaunchKernelExC(&config, load_kernel(overlaps ? ptx.sm90 : ptx.sm75), parameters));
}

#else

// The binding refuses a GPU's tensors in a build without CUDA.
void run_on_gpu(const Stream&, const Launch&) {}

#endif

}  // namespace

void run(const Stream& stream, const Launch& arguments) {
  stream.is_cuda() ? run_on_gpu(stream, arguments) : run_on_cpu(stream, arguments);
  finish(stream, arguments.finish);
}

}  // namespace wl::kernel
