#include "actions.h"

namespace wl::nn {
namespace {

inline int32_t best_key(const float* values, int32_t begin, int32_t end) {
  int32_t best = kNaNKey;
  for (int32_t col = begin; col < end; ++col) best = larger(best, rank_key(values[col]));
  return best;
}

// Several passes that can be vectorized are quicker than one that cannot.
WL_VECTORIZED Ranking rank_long_row(const float* values, int32_t cols, bool needs_second) {
  const int32_t best = best_key(values, 0, cols);
  int32_t action = INT32_MAX;
  for (int32_t col = 0; col < cols; ++col)
    action = smaller(action, col | (rank_key(values[col]) == best ? 0 : INT32_MAX));
  if (!needs_second) return {best, kNaNKey, action};
  return {best, larger(best_key(values, 0, action), best_key(values, action + 1, cols)), action};
}

inline Ranking rank_row(const float* values, int32_t cols, bool needs_second) {
  if (cols >= 16) return rank_long_row(values, cols, needs_second);
  Ranking ranking{kNaNKey, kNaNKey, 0};
  for (int32_t col = 0; col < cols; ++col) ranking.add(rank_key(values[col]), col);
  return ranking;
}

template <class Choice>
typename Choice::Call choose_rows(const Stream& stream, const Choice& choice, const Argmax& greedy) {
  const Matrix<const float> values = greedy.values;
  const auto call = choice.call();
  stream.on_ranges(values.rows, ceil_div(32768, values.cols + 16), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Ranking ranking =
          rank_row(values.row(row), static_cast<int32_t>(values.cols), greedy.gaps.present);
      choice.choose(row, ranking, choice.plan(call, row), stream.faults());
    }
  });
  return call;
}

}  // namespace

void choose_on_cpu(const Stream& stream, const Argmax& choice) {
  choose_rows(stream, choice, choice);
}

void choose_on_cpu(const Stream& stream, const EpsilonGreedy& choice) {
  choice.advance(choose_rows(stream, choice, choice.greedy));
}

}  // namespace wl::nn
