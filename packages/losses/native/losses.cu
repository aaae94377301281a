// Runs several terms in one launch. Terms that share a gradient form a group, and each block of the group
// runs them in order. Different groups have different blocks, and run side by side.
//
// That kernel has short code, since its terms are small. A lone or large term gets a launch of its own, from
// single_term.cu.
#include <warpline/parallel.h>

#include <algorithm>

#include "losses.h"

#ifdef WL_CUDA_SOURCE
#include "label_counts.cuh"
#endif

namespace wl::losses {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kTermsPerLaunch = 8, kResidentBlocks = 4;
constexpr int kItems = 2;  // the elements or labels that a thread has in flight
static_assert(kTermsPerLaunch <= kWarps, "each term needs a warp to add it up");

enum class Kind : int { binary_cross_entropy, huber, smoothness, softmax_cross_entropy, double_dqn };

struct AnyLoss {
  Kind kind;
  union {
    BinaryCrossEntropy binary_cross_entropy;
    Huber huber;
    Smoothness smoothness;
    SoftmaxRows<1> softmax_cross_entropy;
    DoubleDqnRows double_dqn;
  };

  AnyLoss(const BinaryCrossEntropy& loss, int64_t)
      : kind(Kind::binary_cross_entropy), binary_cross_entropy(loss) {}
  AnyLoss(const Huber& loss = {}, int64_t = 0) : kind(Kind::huber), huber(loss) {}
  AnyLoss(const Smoothness& loss, int64_t) : kind(Kind::smoothness), smoothness(loss) {}
  AnyLoss(const SoftmaxCrossEntropy& loss, int64_t cols)
      : kind(Kind::softmax_cross_entropy), softmax_cross_entropy(SoftmaxRows<1>::of(loss, cols)) {}
  AnyLoss(const DoubleDqn& loss, int64_t)
      : kind(Kind::double_dqn), double_dqn(DoubleDqnRows::of(loss, DoubleDqn::kLoads)) {}

  static AnyLoss of(const Term& term) {
    return term.visit([&](const auto& loss) { return AnyLoss(loss, term.samples.input.cols); });
  }

  // The number of tiles that leaves each thread one iteration of its loop.
  int64_t wanted_tiles(int64_t rows, int64_t cols) const {
    if (kind == Kind::double_dqn) return ceil_div(rows, kThreads >> double_dqn.group_bits);
    if (kind == Kind::softmax_cross_entropy)
      return ceil_div(rows, kThreads >> softmax_cross_entropy.group_bits);
    return ceil_div(rows, kItems * (kThreads / smaller<int64_t>(cols, kThreads))) * ceil_div(cols, kThreads);
  }

  WL_DEVICE float run(const Samples& samples, const Tile& tile, const TermContext& context) const {
    switch (kind) {
      case Kind::binary_cross_entropy:
        return run_tile<kItems>(samples, binary_cross_entropy, tile, context);
      case Kind::huber:
        return run_tile<kItems>(samples, huber, tile, context);
      case Kind::smoothness:
        return run_tile<kItems>(samples, smoothness, tile, context);
      case Kind::softmax_cross_entropy:
        return run_tile(samples, softmax_cross_entropy, tile, context);
      default:
        return run_tile(samples, double_dqn, tile, context);
    }
  }
};

struct TiledTerm {
  Tiling tiling;
  LabelCounts counts;
  Index first_partial;  // one per tile for the loss, then one per row tile for each column mean
  float* column_means;
  Samples samples;
  AnyLoss loss;
};

struct Plan {
  int term_count;
  bool adds_to_total, has_sums, has_column_means;
  bool is_single_block;  // one block, which needs no partial sums
  uint32_t first_blocks[kTermsPerLaunch], block_ends[kTermsPerLaunch];  // all ones where there is no term
  PartialResults partials;
  Faults faults;
  float* total;
  TiledTerm terms[kTermsPerLaunch];
};

WL_DEVICE float run_term(const Plan& plan, const TiledTerm& term, const Tile& tile) {
  const Samples& samples = term.samples;
  const float weight = samples.weight.value();
  const float inverse_count =
      inverse_of_count(samples.counts_labels ? term.counts.total<kItems>(term.tiling) : samples.count);
  const TermContext context{inverse_count, weight * inverse_count, term.first_partial + term.tiling.tiles,
                            plan.partials, plan.faults};
  return term.loss.run(samples, tile, context) * context.scale;
}

// Adds up this block's sum of one term, and posts it. A whole warp must call it.
WL_DEVICE void post_block_sum(const Plan& plan, const TiledTerm& term, Index index,
                              const float (&thread_sums)[kThreads]) {
  float sum = 0;
  WL_UNROLL
  for (int warp = 0; warp < kWarps; ++warp) sum += thread_sums[warp * kWarp + lane_index()];
  sum = warp_reduce(sum);
  if (lane_index() != 0) return;
  if (!plan.is_single_block) return plan.partials.post(term.first_partial + index, sum);
  if (term.samples.loss) term.samples.loss[0] = sum;
}

// The last warps take the first columns, since the first warps have terms to add up.
WL_DEVICE void finish_column_means(const Plan& plan, const TiledTerm& term) {
  if (!term.column_means) return;
  const Index count = term.tiling.row_tiles.value;
  WL_NO_UNROLL
  for (Index col = kWarps - 1 - warp_index(); col < term.tiling.cols; col += kWarps) {
    const float mean = plan.partials.take_sum(term.first_partial + term.tiling.tiles + col * count, count);
    if (lane_index() == 0) term.column_means[col] = mean;
  }
}

WL_DEVICE void finish(const Plan& plan) {
  __shared__ float values[kTermsPerLaunch];
  if (warp_index() < plan.term_count) {
    const auto& term = plan.terms[warp_index()];
    const float value = plan.partials.take_sum(term.first_partial, term.tiling.tiles);
    if (lane_index() == 0) values[warp_index()] = value;
    if (lane_index() == 0 && term.samples.loss) term.samples.loss[0] = value;
    if (lane_index() == 0 && term.samples.counts_labels) term.counts.shared.clear();
  }
  WL_NO_UNROLL
  for (int slot = 0; plan.has_column_means && slot < plan.term_count; ++slot)
    finish_column_means(plan, plan.terms[slot]);
  if (!plan.total) return;
  __syncthreads();
  if (threadIdx.x != 0) return;
  float total = plan.adds_to_total ? *plan.total : 0;
  WL_NO_UNROLL
  for (int slot = 0; slot < plan.term_count; ++slot) total += values[slot];
  *plan.total = total;
}

// How many entries of a list are at most this block's index.
WL_DEVICE int count_reached(const uint32_t (&blocks)[kTermsPerLaunch]) {
  const bool has_reached = blockIdx.x >= blocks[lane_index() % kTermsPerLaunch];
  return __popc(__ballot_sync(kAllLanes, has_reached) % (1 << kTermsPerLaunch));
}

WL_DEVICE void losses_kernel(const Plan& plan) {
  __shared__ float thread_sums[kTermsPerLaunch][kThreads];
  const bool collected = plan.has_sums && !plan.is_single_block;
  const uint32_t ticket =
      collected && threadIdx.x == 0 ? plan.partials.take_ticket() : PartialResults::kNoTicket;
  const int first = count_reached(plan.block_ends);
  const int end = count_reached(plan.first_blocks);
  const Index index = blockIdx.x - plan.first_blocks[first];
  const Tile tile(plan.terms[first].tiling, index);

  // Label counts are posted first, so that they have arrived by the time a later term needs them.
  WL_NO_UNROLL
  for (int slot = first; slot < end; ++slot) {
    const auto& term = plan.terms[slot];
    if (term.samples.counts_labels) term.counts.post<kItems>(tile);
  }
  WL_NO_UNROLL
  for (int slot = first; slot < end; ++slot) {
    thread_sums[slot][threadIdx.x] = run_term(plan, plan.terms[slot], tile);
    // Also orders this term's gradient before the next one's.
    __syncthreads();
  }
  const int own_slot = first + warp_index();
  if (plan.has_sums && own_slot < end)
    post_block_sum(plan, plan.terms[own_slot], index, thread_sums[own_slot]);
  if (collected && plan.partials.is_collector(ticket)) finish(plan);
}

struct TermGroup {
  const Term *begin, *end;
  int64_t wanted_tiles = 1;
  bool keeps_rows_whole = false;
};

int64_t column_means_of(const Term& term) {
  return term.smoothness ? term.smoothness.raw.size : 0;
}

std::vector<TermGroup> groups_of(const Term* begin, const Term* end) {
  std::vector<TermGroup> groups;
  for (const Term* term = begin; term != end; ++term) {
    if (term == begin || !term->shares_gradient) groups.push_back({term, term});
    TermGroup& group = groups.back();
    group.end = term + 1;
    group.wanted_tiles = larger(group.wanted_tiles, AnyLoss::of(*term).wanted_tiles(
                                                        term->samples.input.rows, term->samples.input.cols));
    group.keeps_rows_whole |= term->double_dqn || term->softmax_cross_entropy;
  }
  return groups;
}

Tiling tiling_of(const TermGroup& group, int64_t tiles) {
  const Matrix<const float>& input = group.begin->samples.input;
  const int64_t rows = larger<int64_t>(input.rows, 1), cols = larger<int64_t>(input.cols, 1);
  const int64_t col_tiles = group.keeps_rows_whole ? 1 : smaller(tiles, ceil_div(cols, kThreads));
  return Tiling::of(input.rows, input.cols, ceil_div(rows, tiles / col_tiles), ceil_div(cols, col_tiles));
}

// Every block should be running at once, so groups share the multiprocessors in proportion to their sizes.
int64_t tiles_for(int64_t resident_blocks, const TermGroup& group, int64_t all_wanted, int64_t groups) {
  const int64_t max_blocks = larger<int64_t>(resident_blocks - (groups - 1), 2 * groups);
  const int64_t tiles =
      all_wanted <= max_blocks ? group.wanted_tiles : group.wanted_tiles * max_blocks / all_wanted;
  return std::clamp<int64_t>(tiles, 1, GridCount::kMaxBlocks);
}

void launch_terms(const Stream& stream, const Term* begin, const Term* end, float* total,
                  bool adds_to_total) {
  const std::vector<TermGroup> groups = groups_of(begin, end);
  int64_t all_wanted = 0;
  for (const TermGroup& group : groups) all_wanted += group.wanted_tiles;

  Plan plan{0, adds_to_total, total != nullptr, false, false, {}, {}, {}, stream.faults(), total, {}};
  int blocks = 0;
  int64_t counters = 0, partials = 0;
  for (const TermGroup& group : groups) {
    const Tiling tiling =
        tiling_of(group, tiles_for(stream.processors() * kResidentBlocks, group, all_wanted, groups.size()));
    for (const Term* term = group.begin; term != group.end; ++term) {
      const LabelCounts counts{GridCount::in(stream, counters), term->label_bits()};
      float* column_means = term->smoothness ? term->smoothness.raw.data : nullptr;
      plan.terms[plan.term_count] = {tiling,       counts,        static_cast<Index>(partials),
                                     column_means, term->samples, AnyLoss::of(*term)};
      plan.first_blocks[plan.term_count] = blocks;
      plan.block_ends[plan.term_count++] = blocks + tiling.tiles;
      plan.has_sums |= term->samples.loss || term->samples.counts_labels || column_means_of(*term) > 0;
      plan.has_column_means |= column_means_of(*term) > 0;
      counters += term->samples.counts_labels ? GridCount::kCounters : 0;
      partials += tiling.tiles + column_means_of(*term) * tiling.row_tiles.value;
    }
    blocks += tiling.tiles;
  }
  for (int slot = plan.term_count; slot < kTermsPerLaunch; ++slot)
    plan.first_blocks[slot] = plan.block_ends[slot] = ~0u;
  plan.partials = PartialResults::in(stream, partials, counters);
  plan.is_single_block = blocks == 1 && !total && counters == 0 && !plan.has_column_means;
  launch<losses_kernel, kThreads, kResidentBlocks>(stream, {blocks}, plan);
}

// Among other terms, one must be large to pay for the extra launch. Soft labels would lengthen the shared
// kernel.
bool wants_own_launch(const Term& term) {
  const Matrix<const float>& input = term.samples.input;
  return input.size() >= 1 << 21 || term.softmax_cross_entropy.soft_labels ||
         (term.softmax_cross_entropy && input.cols > 256);
}

void compute_losses_on_cuda(const Stream& stream, const Losses& losses) {
  const std::vector<Term> terms = losses.prepared_terms();
  const auto runs_alone = [&](const Term& term) { return terms.size() == 1 || wants_own_launch(term); };
  const Term *begin = terms.data(), *end = begin + terms.size();
  for (const Term *first = begin, *next; first != end; first = next) {
    next = std::find_if(first, first + smaller<int64_t>(kTermsPerLaunch, end - first), runs_alone);
    if (next == first) {
      launch_single(stream, *next++, losses.total.data, first != begin);
    } else {
      launch_terms(stream, first, next, losses.total.data, first != begin);
    }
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
