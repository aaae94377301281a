// One launch for several terms. Terms that share a gradient form a chain, which runs in order in each of its
// blocks; different chains have different blocks, and run side by side.
#include <warpline/parallel.h>

#include <cstdlib>

#include "losses.h"

#ifdef WL_CUDA_SOURCE
#include "label_counts.cuh"
#endif

namespace wl::losses {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kTermsPerLaunch = 8;
constexpr int kResidentBlocks = 2;
// So that every term's label counts fit in the stream's counters, and one block reads them at once.
constexpr int kMostTiles = 448;

enum class Kind : int { binary_cross_entropy, huber, smoothness, softmax_cross_entropy, double_dqn };

struct AnyLoss {
  Kind kind;
  union {
    BinaryCrossEntropy binary_cross_entropy;
    Huber huber;
    Smoothness smoothness;
    SoftmaxCrossEntropy softmax_cross_entropy;
    DoubleDqn double_dqn;
  };

  AnyLoss(const BinaryCrossEntropy& loss) : kind(Kind::binary_cross_entropy), binary_cross_entropy(loss) {}
  AnyLoss(const Huber& loss = {}) : kind(Kind::huber), huber(loss) {}
  AnyLoss(const Smoothness& loss) : kind(Kind::smoothness), smoothness(loss) {}
  AnyLoss(const SoftmaxCrossEntropy& loss) : kind(Kind::softmax_cross_entropy), softmax_cross_entropy(loss) {}
  AnyLoss(const DoubleDqn& loss) : kind(Kind::double_dqn), double_dqn(loss) {}
};

struct TiledTerm {
  Tiling tiling;
  LabelCounts counts;
  int first_partial;  // one a tile for the loss, then one a row tile for each column mean
  Samples samples;
  AnyLoss loss;
};

struct Plan {
  int term_count;
  bool adds_to_total, has_sums, has_column_means;
  uint32_t first_blocks[kTermsPerLaunch], block_ends[kTermsPerLaunch];  // all ones where there is no term
  Partials partials;
  Faults faults;
  float* total;
  TiledTerm terms[kTermsPerLaunch];
};

WL_DEVICE float run_any(const TiledTerm& term, const Tile& tile, const Context& context) {
  switch (term.loss.kind) {
    case Kind::binary_cross_entropy:
      return run_tile(term.samples, term.loss.binary_cross_entropy, tile, context);
    case Kind::huber:
      return run_tile(term.samples, term.loss.huber, tile, context);
    case Kind::smoothness:
      return run_tile(term.samples, term.loss.smoothness, tile, context);
    case Kind::softmax_cross_entropy:
      return run_tile(term.samples, term.loss.softmax_cross_entropy, tile, context);
    default:
      return run_tile(term.samples, term.loss.double_dqn, tile, context);
  }
}

WL_DEVICE void run_term(const Plan& plan, const TiledTerm& term, int index, float (&warp_sums)[kWarps]) {
  const Samples& samples = term.samples;
  const float weight = samples.weight.value();
  const float share =
      share_of_each(samples.counts_labels ? term.counts.total(term.tiling, index) : samples.count);
  const Context context{share, weight * share, term.first_partial + term.tiling.tiles, plan.partials,
                        plan.faults};
  const float warp_sum = warp_reduce(run_any(term, Tile(term.tiling, index), context));
  if (lane_index() == 0) warp_sums[warp_index()] = warp_sum;
  // Also orders this term's gradient before the next one's.
  __syncthreads();
  if (warp_index() != kWarps - 1 || !plan.has_sums) return;
  const float sum = warp_reduce<kWarps>(warp_sums[lane_index() % kWarps]);
  if (lane_index() == 0) plan.partials.put(term.first_partial + index, sum * context.scale);
}

WL_DEVICE void finish_column_means(const Plan& plan, const TiledTerm& term) {
  if (term.loss.kind != Kind::smoothness || !term.loss.smoothness.raw) return;
  const int count = term.tiling.row_tiles;
  WL_KEEP_LOOP
  for (int64_t col = warp_index() - kTermsPerLaunch; col < term.tiling.cols;
       col += kWarps - kTermsPerLaunch) {
    const float mean = plan.partials.take_sum(term.first_partial + term.tiling.tiles + col * count, count);
    if (lane_index() == 0) term.loss.smoothness.raw[col] = mean;
  }
}

// In the last block: a warp for each term, and the other warps for column means.
WL_DEVICE void finish(const Plan& plan) {
  __shared__ float values[kTermsPerLaunch];
  if (warp_index() < plan.term_count) {
    const TiledTerm& term = plan.terms[warp_index()];
    const float value = plan.partials.take_sum(term.first_partial, term.tiling.tiles);
    if (lane_index() == 0) values[warp_index()] = value;
    if (lane_index() == 0 && term.samples.loss) term.samples.loss[0] = value;
    if (term.samples.counts_labels) term.counts.clear(term.tiling);
  } else if (warp_index() >= kTermsPerLaunch && plan.has_column_means) {
    WL_KEEP_LOOP
    for (int slot = 0; slot < plan.term_count; ++slot) finish_column_means(plan, plan.terms[slot]);
  }
  if (!plan.total) return;
  __syncthreads();
  if (threadIdx.x != 0) return;
  float total = plan.adds_to_total ? *plan.total : 0;
  WL_KEEP_LOOP
  for (int slot = 0; slot < plan.term_count; ++slot) total += values[slot];
  *plan.total = total;
}

WL_DEVICE void losses_kernel(const Plan& plan) {
  __shared__ float warp_sums[kTermsPerLaunch][kWarps];
  int first = 0, end = 0;
  WL_UNROLL
  for (int slot = 0; slot < kTermsPerLaunch; ++slot) {
    first += blockIdx.x >= plan.block_ends[slot];
    end += blockIdx.x >= plan.first_blocks[slot];
  }
  const int index = blockIdx.x - plan.first_blocks[first];

  // Counts go out first, so that they have arrived by the time a later term needs them.
  WL_KEEP_LOOP
  for (int slot = first; slot < end; ++slot) {
    const TiledTerm& term = plan.terms[slot];
    if (term.samples.counts_labels) term.counts.post(term.tiling, index);
  }
  WL_KEEP_LOOP
  for (int slot = first; slot < end; ++slot) run_term(plan, plan.terms[slot], index, warp_sums[slot]);
  if (plan.has_sums && plan.partials.is_last()) finish(plan);
}

struct alignas(8) ShortPlan {
  char bytes[sizeof(Plan) - 7 * sizeof(TiledTerm)];
};
WL_DEVICE void short_kernel(const ShortPlan& plan) {
  losses_kernel(reinterpret_cast<const Plan&>(plan));
}

int tuning(const char* name, int fallback) {
  const char* value = getenv(name);
  return value ? atoi(value) : fallback;
}

struct Chain {
  const Term *begin, *end;
  int64_t wanted_tiles = 1;
  bool keeps_rows_whole = false;
};

int64_t column_means_of(const Term& term) {
  return term.smoothness ? term.smoothness.raw.size : 0;
}

// The threads that a row could keep busy.
int64_t threads_per_row(const Term& term) {
  const int64_t cols = term.samples.input.cols;
  return term.double_dqn ? 1 : term.softmax_cross_entropy ? 1 << lane_bits_per_row(cols) : cols;
}

std::vector<Chain> chains_of(const Term* begin, const Term* end) {
  std::vector<Chain> chains;
  for (const Term* term = begin; term != end; ++term) {
    if (term == begin || !term->shares_gradient) chains.push_back({term, term});
    Chain& chain = chains.back();
    chain.end = term + 1;
    const int64_t threads = term->samples.input.rows * threads_per_row(*term);
    chain.wanted_tiles = larger(chain.wanted_tiles,
                                ceil_div(threads, kThreads * (term->double_dqn || term->softmax_cross_entropy
                                                                  ? 1
                                                                  : tuning("WL_PER_THREAD", 2))));
    chain.keeps_rows_whole |= term->double_dqn || term->softmax_cross_entropy;
  }
  return chains;
}

Tiling tiling_of(const Chain& chain, int64_t tiles) {
  const Matrix<const float>& input = chain.begin->samples.input;
  const int64_t rows = larger<int64_t>(input.rows, 1), cols = larger<int64_t>(input.cols, 1);
  const int64_t col_tiles = chain.keeps_rows_whole ? 1 : smaller(tiles, ceil_div(cols, kThreads));
  return Tiling::of(input.rows, input.cols, ceil_div(rows, tiles / col_tiles), ceil_div(cols, col_tiles));
}

// Every block should be running at once, so chains share the multiprocessors by their sizes.
int64_t tiles_for(const Stream& stream, const Chain& chain, int64_t all_wanted) {
  const int64_t is_large = all_wanted > int64_t{stream.processors()} * kResidentBlocks * kRowsInFlight;
  const int64_t room =
      stream.processors() * (is_large ? kResidentBlocks : tuning("WL_BLOCKS_PER_SM", 1)) - kTermsPerLaunch;
  const int64_t share = all_wanted <= room
                            ? chain.wanted_tiles
                            : chain.wanted_tiles * larger<int64_t>(room, kTermsPerLaunch) / all_wanted;
  const int64_t least = smaller<int64_t>(chain.wanted_tiles, chain.keeps_rows_whole ? 8 : 1);
  return smaller<int64_t>(larger(share, least), kMostTiles);
}

void launch_terms(const Stream& stream, const Term* begin, const Term* end, float* total,
                  bool adds_to_total) {
  const std::vector<Chain> chains = chains_of(begin, end);
  int64_t all_wanted = 0;
  for (const Chain& chain : chains) all_wanted += chain.wanted_tiles;

  Plan plan{0, adds_to_total, total != nullptr, false, {}, {}, {}, stream.faults(), total, {}};
  int blocks = 0;
  int64_t counters = 0, partials = 0;
  for (const Chain& chain : chains) {
    const Tiling tiling = tiling_of(chain, tiles_for(stream, chain, all_wanted));
    for (const Term* term = chain.begin; term != chain.end; ++term) {
      const LabelCounts counts{stream.counters() + counters, term->label_bits()};
      const AnyLoss loss = term->visit([](const auto& loss) { return AnyLoss(loss); });
      plan.terms[plan.term_count] = {tiling, counts, static_cast<int>(partials), term->samples, loss};
      plan.first_blocks[plan.term_count] = blocks;
      plan.block_ends[plan.term_count++] = blocks + tiling.tiles;
      plan.has_sums |= term->samples.loss || term->samples.counts_labels || column_means_of(*term) > 0;
      plan.has_column_means |= column_means_of(*term) > 0;
      counters += term->samples.counts_labels ? tiling.tiles : 0;
      partials += tiling.tiles + column_means_of(*term) * tiling.row_tiles;
    }
    blocks += tiling.tiles;
  }
  for (int slot = plan.term_count; slot < kTermsPerLaunch; ++slot)
    plan.first_blocks[slot] = plan.block_ends[slot] = ~0u;
  plan.partials = Partials::in(stream, partials, counters);
  if (plan.term_count == 1 && tuning("WL_SHORT", 0))
    return launch<short_kernel, kThreads, 1>(stream, {blocks}, reinterpret_cast<const ShortPlan&>(plan));
  if (tuning("WL_WIDE", 0)) return launch<losses_kernel, kThreads, 1>(stream, {blocks}, plan);
  launch<losses_kernel, kThreads, kResidentBlocks>(stream, {blocks}, plan);
}

void compute_losses_on_cuda(const Stream& stream, const Losses& losses) {
  const std::vector<Term> terms = losses.prepared_terms();
  if (terms.size() == 1 && terms[0].smoothness && !losses.total) {
    if (try_walking_smoothness(stream, terms[0].samples, terms[0].smoothness)) return;
  }
  for (size_t first = 0; first < terms.size(); first += kTermsPerLaunch) {
    const size_t end = smaller(first + kTermsPerLaunch, terms.size());
    launch_terms(stream, terms.data() + first, terms.data() + end, losses.total.data, first > 0);
  }
}

}  // namespace
#endif

void compute_losses(const Stream& stream, const Losses& losses) {
#ifdef WL_CUDA_SOURCE
  if (stream.is_cuda()) return compute_losses_on_cuda(stream, losses);
#endif
  compute_losses_on_cpu(stream, losses);
}

}  // namespace wl::losses
