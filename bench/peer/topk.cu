// Top-k with NVIDIA's CUB, from CCCL 3.2 on. For each ROWS COLS K on the command line, it prints the
// microseconds per call and the algorithm. packages/topk/bench/cub.ts builds and runs it.
#include <thrust/iterator/counting_iterator.h>
#include <warpline/philox.h>

#include <cstdio>
#include <cstdlib>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_topk.cuh>
#include <vector>

#include "timing.cuh"

struct Job {
  int rows, cols, k;
  float *scores, *values;
  int* indices;
};

__global__ void draw_normal(float* scores, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const wl::Bits128 bits = wl::Draws{1, 0}.bits(index);
  const float radius = sqrtf(-2 * logf(1 - wl::unit_float(bits.words[0])));
  if (index < count) scores[index] = radius * cospif(2 * wl::unit_float(bits.words[1]));
}

// DeviceTopK takes one row, so rows are spread over parallel branches. Its winners come in no fixed order.
float time_device_top_k(const Job& job) {
  const auto select = [&](void* scratch, size_t& bytes, int row, cudaStream_t stream) {
    namespace execution = cuda::execution;
    const cuda::std::execution::env options{
        cuda::stream_ref{stream},
        execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted)};
    wl::check_cuda(cub::DeviceTopK::MaxPairs(scratch, bytes, job.scores + row * job.cols,
                                             job.values + row * job.k, thrust::counting_iterator<int>(0),
                                             job.indices + row * job.k, job.cols, job.k, options));
  };
  struct Branch {
    cudaStream_t stream;
    cudaEvent_t event;
    char* scratch;
  };
  size_t bytes = 0;
  std::vector<Branch> branches(std::min(job.rows, 32));
  for (Branch& branch : branches) {
    wl::check_cuda(cudaStreamCreate(&branch.stream));
    wl::check_cuda(cudaEventCreate(&branch.event));
    select(nullptr, bytes, 0, branch.stream);
    allocate(branch.scratch, bytes);
  }
  const auto follow = [](cudaStream_t later, cudaStream_t earlier, cudaEvent_t event) {
    wl::check_cuda(cudaEventRecord(event, earlier));
    wl::check_cuda(cudaStreamWaitEvent(later, event));
  };
  return time_in_graph(std::max(100 / job.rows, 4), [&](cudaStream_t stream) {
    if (job.rows == 1) return select(branches[0].scratch, bytes, 0, stream);
    for (const Branch& branch : branches) follow(branch.stream, stream, branch.event);
    for (int row = 0; row < job.rows; ++row) {
      const Branch& branch = branches[row % branches.size()];
      select(branch.scratch, bytes, row, branch.stream);
    }
    for (const Branch& branch : branches) follow(stream, branch.stream, branch.event);
  });
}

// CCCL 3.2 has no top-k for many short rows, so one block sorts each.
template <int threads, int items>
__global__ void __launch_bounds__(threads) sort_rows(Job job) {
  using Sort = cub::BlockRadixSort<float, threads, items, int>;
  __shared__ typename Sort::TempStorage storage;
  float scores[items];
  int columns[items];
  cub::LoadDirectStriped<threads>(threadIdx.x, job.scores + blockIdx.x * job.cols, scores, job.cols,
                                  -INFINITY);
  for (int item = 0; item < items; ++item) columns[item] = item * threads + threadIdx.x;
  Sort(storage).SortDescendingBlockedToStriped(scores, columns);
  cub::StoreDirectStriped<threads>(threadIdx.x, job.indices + blockIdx.x * job.k, columns, job.k);
}

template <int threads, int items>
float time_block_sort(const Job& job) {
  return time_in_graph(
      8, [&](cudaStream_t stream) { sort_rows<threads, items><<<job.rows, threads, 0, stream>>>(job); });
}

void check_last_row(const Job& job) {
  std::vector<float> scores(job.cols), found;
  std::vector<int> indices(job.k);
  const int row = job.rows - 1;
  wl::check_cuda(
      cudaMemcpy(scores.data(), job.scores + row * job.cols, job.cols * sizeof(float), cudaMemcpyDefault));
  wl::check_cuda(
      cudaMemcpy(indices.data(), job.indices + row * job.k, job.k * sizeof(int), cudaMemcpyDefault));
  for (const int index : indices) found.push_back(scores.at(index));
  std::sort(found.begin(), found.end(), std::greater());
  std::partial_sort(scores.begin(), scores.begin() + job.k, scores.end(), std::greater());
  wl::require(std::equal(found.begin(), found.end(), scores.begin()), "the winners are wrong");
}

int main(int count, char** arguments) {
  for (int next = 1; next + 2 < count; next += 3) {
    Job job = {std::atoi(arguments[next]), std::atoi(arguments[next + 1]), std::atoi(arguments[next + 2])};
    allocate(job.scores, job.rows * job.cols);
    allocate(job.values, job.rows * job.k);
    allocate(job.indices, job.rows * job.k);
    draw_normal<<<wl::ceil_div(job.rows * job.cols, 256), 256>>>(job.scores, job.rows * job.cols);
    const bool fits_block = job.cols <= 128 * 17;
    const float microseconds = !fits_block      ? time_device_top_k(job)
                               : job.cols > 256 ? time_block_sort<128, 17>(job)
                                                : time_block_sort<32, 8>(job);
    check_last_row(job);
    std::printf("%f %s\n", microseconds, fits_block ? "BlockRadixSort" : "DeviceTopK");
  }
}
