// Runs several terms in one launch. Terms that share a gradient form a group, and each block of the group
// runs them in order. Different groups have different blocks, and run side by side.
//
// That kernel has short code, since a small launch mostly waits for its instructions. A large term is bound
// by memory instead, so it gets a launch of its own, from the same code with more loads in flight.
#include <warpline/parallel.h>

#include <algorithm>
#include <optional>

#include "losses.h"

#ifdef WL_CUDA_SOURCE
#include "label_counts.cuh"
#include "softmax_rows.cuh"
#include "time_scan.cuh"
#endif

namespace wl::losses {

#ifdef WL_CUDA_SOURCE
namespace {

constexpr int kTermsPerLaunch = 8;
static_assert(kTermsPerLaunch <= kWarps, "each term needs a warp to add it up");

enum class Kind : int { binary_cross_entropy, huber, smoothness, softmax_cross_entropy, double_dqn };

struct AnyLoss {
  Kind kind;
  union {
    BinaryCrossEntropy binary_cross_entropy;
    Huber huber;
    Smoothness smoothness;
    SoftmaxRows<1, 1> softmax_cross_entropy;
    DoubleDqn double_dqn;
  };

  AnyLoss(const BinaryCrossEntropy& loss) : kind(Kind::binary_cross_entropy), binary_cross_entropy(loss) {}
  AnyLoss(const Huber& loss = {}) : kind(Kind::huber), huber(loss) {}
  AnyLoss(const Smoothness& loss) : kind(Kind::smoothness), smoothness(loss) {}
  AnyLoss(const SoftmaxCrossEntropy& loss) : kind(Kind::softmax_cross_entropy), softmax_cross_entropy{loss} {}
  AnyLoss(const DoubleDqn& loss) : kind(Kind::double_dqn), double_dqn(loss) {}
};

// A method says how a launch runs its terms. It has:
//   kTerms, kResidentBlocks          the most terms in a launch, and blocks on a multiprocessor
//   kLabelItems                      the labels that a thread counts at once
//   int64_t wanted_tiles(input)      the number of tiles that leaves each thread one iteration of its loop
//   float run(samples, tile, context)

int64_t element_wise_tiles(int64_t rows, int64_t cols, int items) {
  return ceil_div(rows, items * (kThreads / smaller<int64_t>(cols, kThreads))) * ceil_div(cols, kThreads);
}

struct SeveralTerms {
  static constexpr int kTerms = kTermsPerLaunch, kResidentBlocks = 4, kItems = 2, kLabelItems = kItems;

  AnyLoss loss;

  static SeveralTerms of(const Term& term) {
    return {term.visit([](const auto& loss) { return AnyLoss(loss); })};
  }

  int64_t wanted_tiles(const Matrix<const float>& input) const {
    if (loss.kind == Kind::double_dqn) return ceil_div(input.rows, kThreads);
    if (loss.kind == Kind::softmax_cross_entropy) return loss.softmax_cross_entropy.wanted_tiles(input);
    return element_wise_tiles(input.rows, input.cols, kItems);
  }

  WL_DEVICE float run(const Samples& samples, const Tile& tile, const TermContext& context) const {
    switch (loss.kind) {
      case Kind::binary_cross_entropy:
        return run_tile<kItems>(samples, loss.binary_cross_entropy, tile, context);
      case Kind::huber:
        return run_tile<kItems>(samples, loss.huber, tile, context);
      case Kind::smoothness:
        return run_tile<kItems>(samples, loss.smoothness, tile, context);
      case Kind::softmax_cross_entropy:
        return run_tile(samples, loss.softmax_cross_entropy, tile, context);
      default:
        return run_tile(samples, loss.double_dqn, tile, context);
    }
  }
};

// `items` is for an element-wise loss. The others arrange their own loads.
template <class Loss, int items = 0, int resident_blocks = 4>
struct OneTerm {
  static constexpr int kTerms = 1, kResidentBlocks = resident_blocks, kLabelItems = items > 0 ? 16 : 1;

  Loss loss;

  int64_t wanted_tiles(const Matrix<const float>& input) const {
    if constexpr (items > 0) {
      return element_wise_tiles(input.rows, input.cols, items);
    } else {
      return loss.wanted_tiles(input);
    }
  }

  WL_DEVICE float run(const Samples& samples, const Tile& tile, const TermContext& context) const {
    if constexpr (items > 0) {
      return run_tile<items>(samples, loss, tile, context);
    } else {
      return run_tile(samples, loss, tile, context);
    }
  }
};

template <class Method>
struct TiledTerm {
  Tiling tiling;
  LabelCounts counts;
  Index first_partial;  // one per tile for the loss, then one per row tile for each column mean
  float* column_means;
  Samples samples;
  Method method;
};

struct Launch {
  int term_count;
  bool adds_to_total, has_sums, has_column_means;
  bool is_single_block;  // one block, which needs no partial sums
  uint32_t first_blocks[kTermsPerLaunch], block_ends[kTermsPerLaunch];  // all ones where there is no term
  PartialResults partials;
  Faults faults;
  float* total;
};

template <class Method>
struct Plan : Launch {
  TiledTerm<Method> terms[Method::kTerms];
};

template <class Method>
WL_DEVICE float run_term(const Launch& plan, const TiledTerm<Method>& term, const Tile& tile) {
  const Samples& samples = term.samples;
  const float weight = samples.weight.value();
  const float inverse_count = inverse_of_count(
      samples.counts_labels ? term.counts.template total<Method::kLabelItems>(term.tiling) : samples.count);
  const TermContext context{inverse_count, weight * inverse_count, term.first_partial + term.tiling.tiles,
                            plan.partials, plan.faults};
  return term.method.run(samples, tile, context) * context.scale;
}

// Adds up this block's sum of one term, and posts it. A whole warp must call it.
template <class Method>
WL_DEVICE void post_block_sum(const Launch& plan, const TiledTerm<Method>& term, Index index,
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
template <class Method>
WL_DEVICE void finish_column_means(const Launch& plan, const TiledTerm<Method>& term) {
  if (!term.column_means) return;
  const Index count = term.tiling.row_tiles.value;
  WL_NO_UNROLL
  for (Index col = kWarps - 1 - warp_index(); col < term.tiling.cols; col += kWarps) {
    const float mean = plan.partials.take_sum(term.first_partial + term.tiling.tiles + col * count, count);
    if (lane_index() == 0) term.column_means[col] = mean;
  }
}

template <class Method>
WL_DEVICE void finish(const Plan<Method>& plan) {
  __shared__ float values[kTermsPerLaunch];
  if (warp_index() < plan.term_count) {
    const auto& term = plan.terms[Method::kTerms > 1 ? warp_index() : 0];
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

template <class Method>
WL_DEVICE void losses_kernel(const Plan<Method>& plan) {
  __shared__ float thread_sums[Method::kTerms][kThreads];
  const bool collected = plan.has_sums && !plan.is_single_block;
  const uint32_t ticket =
      collected && threadIdx.x == 0 ? plan.partials.take_ticket() : PartialResults::kNoTicket;
  const int first = Method::kTerms > 1 ? count_reached(plan.block_ends) : 0;
  const int end = Method::kTerms > 1 ? count_reached(plan.first_blocks) : 1;
  const Index index = blockIdx.x - plan.first_blocks[first];
  const Tile tile(plan.terms[first].tiling, index);

  // Label counts are posted first, so that they have arrived by the time a later term needs them.
  WL_NO_UNROLL
  for (int slot = first; slot < end; ++slot) {
    const auto& term = plan.terms[slot];
    if (term.samples.counts_labels) term.counts.template post<Method::kLabelItems>(tile);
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

template <class MethodOf>
std::vector<TermGroup> groups_of(const Term* begin, const Term* end, const MethodOf& method_of) {
  std::vector<TermGroup> groups;
  for (const Term* term = begin; term != end; ++term) {
    if (term == begin || !term->shares_gradient) groups.push_back({term, term});
    TermGroup& group = groups.back();
    group.end = term + 1;
    group.wanted_tiles = larger(group.wanted_tiles, method_of(*term).wanted_tiles(term->samples.input));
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

template <class MethodOf>
void launch_terms(const Stream& stream, const Term* begin, const Term* end, float* total, bool adds_to_total,
                  const MethodOf& method_of) {
  using Method = decltype(method_of(*begin));
  const std::vector<TermGroup> groups = groups_of(begin, end, method_of);
  int64_t all_wanted = 0;
  for (const TermGroup& group : groups) all_wanted += group.wanted_tiles;

  Plan<Method> plan{{0, adds_to_total, total != nullptr, false, false, {}, {}, {}, stream.faults(), total},
                    {}};
  int blocks = 0;
  int64_t counters = 0, partials = 0;
  for (const TermGroup& group : groups) {
    const Tiling tiling = tiling_of(
        group, tiles_for(stream.processors() * Method::kResidentBlocks, group, all_wanted, groups.size()));
    for (const Term* term = group.begin; term != group.end; ++term) {
      const LabelCounts counts{GridCount::in(stream, counters), term->label_bits()};
      float* column_means = term->smoothness ? term->smoothness.raw.data : nullptr;
      plan.terms[plan.term_count] = {tiling,       counts,        static_cast<Index>(partials),
                                     column_means, term->samples, method_of(*term)};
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
  launch<losses_kernel<Method>, kThreads, Method::kResidentBlocks>(stream, {blocks}, plan);
}

// Among other terms, one must be larger to pay for the extra launch.
bool wants_own_launch(const Term& term, bool is_alone) {
  const Matrix<const float>& input = term.samples.input;
  if (term.double_dqn || input.size() == 0) return false;
  if (is_alone) return term.smoothness || term.softmax_cross_entropy || input.size() >= 1 << 16;
  return input.size() >= 1 << 21 || (term.softmax_cross_entropy && input.cols > 256);
}

bool has_vectors(const Samples& samples) {
  return samples.is_flat() && is_aligned(samples.input.data, 16) && is_aligned(samples.gradient.data, 16);
}

// The same term as one column, if it can run as a Flat loss.
std::optional<Term> flattened(Term term) {
  Samples& samples = term.samples;
  Matrix<const float>& labels = term.huber ? term.huber.targets : term.binary_cross_entropy.labels;
  const int64_t size = samples.input.size();
  if (!has_vectors(samples) || !labels.contiguous() || !is_aligned(labels.data, 16) ||
      term.binary_cross_entropy.positive_weights || size >= kIndexLimit) {
    return std::nullopt;
  }
  const auto flatten = [&](auto& matrix) { matrix.rows = size, matrix.cols = matrix.stride = 1; };
  flatten(samples.input), flatten(samples.gradient), flatten(labels);
  return term;
}

void launch_alone(const Stream& stream, const Term& term, float* total, bool adds_to_total) {
  const auto run = [&](const Term& own, const auto& method) {
    launch_terms(stream, &own, &own + 1, total, adds_to_total, [&](const Term&) { return method; });
  };
  const auto element_wise = [&]<class Loss>(Optional<Loss> Term::*loss) {
    if (const auto flat = flattened(term)) return run(*flat, OneTerm<Flat<Loss>, 8>{{*flat.*loss}});
    run(term, OneTerm<Loss, 4>{term.*loss});
  };
  const auto softmax = [&]<class Rows>(Rows) { run(term, OneTerm<Rows>{{term.softmax_cross_entropy}}); };
  const Samples& samples = term.samples;
  const int64_t cols = samples.input.cols, size = samples.input.size();
  if (term.huber) return element_wise(&Term::huber);
  if (term.binary_cross_entropy) return element_wise(&Term::binary_cross_entropy);
  if (term.softmax_cross_entropy) {
    if (cols > 256) return softmax(SoftmaxRows<kWarp, 16>{});
    return cols > 32 ? softmax(SoftmaxRows<8, 8>{}) : softmax(SoftmaxRows<1, 4>{});
  }
  const Smoothness& smoothness = term.smoothness;
  if (size >= 1 << 20 && has_vectors(samples) && smoothness.step_rows % 4 == 0 && cols <= kThreads) {
    return run(term, OneTerm<TimeScan<4, 8>, 0, 2>{TimeScan<4, 8>::of(samples, smoothness)});
  }
  // Where a step is narrower than a sector of memory, long segments would scatter a warp's accesses.
  if (size >= 1 << 19 && smoothness.step_rows * cols < 8) {
    return run(term, OneTerm<TimeScan<1, 2>>{TimeScan<1, 2>::of(samples, smoothness)});
  }
  run(term, OneTerm<TimeScan<1, 8>>{TimeScan<1, 8>::of(samples, smoothness)});
}

void compute_losses_on_cuda(const Stream& stream, const Losses& losses) {
  const std::vector<Term> terms = losses.prepared_terms();
  const auto runs_alone = [&](const Term& term) { return wants_own_launch(term, terms.size() == 1); };
  const Term *begin = terms.data(), *end = begin + terms.size();
  for (const Term *first = begin, *next; first != end; first = next) {
    next = std::find_if(first, first + smaller<int64_t>(kTermsPerLaunch, end - first), runs_alone);
    if (next == first) {
      launch_alone(stream, *next++, losses.total.data, first != begin);
    } else {
      launch_terms(stream, first, next, losses.total.data, first != begin, SeveralTerms::of);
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
