// The k highest scores of each row.
#pragma once

#include "selection.h"

namespace wl {

struct TopK {
  Matrix<const float> scores;
  int32_t k;
  Optional<Matrix<uint8_t>> mask;
  Optional<Matrix<int32_t>> indices;
  Optional<Matrix<float>> values;
  bool sorted;
  WL_FIELDS(scores, k, mask, indices, values, sorted)

  void check() const {
    require_selectable(scores, k);
    require(!mask || has_shape(mask, scores.rows, scores.cols), "mask must have the shape of scores");
    require(!indices || has_shape(indices, scores.rows, k), "indices must have k elements per row");
    require(!values || has_shape(values, scores.rows, k), "values must have k elements per row");
  }
};

void topk(const Stream& stream, const TopK& arguments);

}  // namespace wl
