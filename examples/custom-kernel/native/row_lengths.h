// Work in which threads cooperate: the Euclidean length of each row.
#pragma once

#include <warpline/stream.h>
#include <warpline/views.h>

struct RowLengths {
  wl::Matrix<const float> vectors;
  wl::Column<float> lengths;
  WL_FIELDS(vectors, lengths)

  void check() const { wl::require(lengths.size == vectors.rows, "lengths must have one element per row"); }

  // Over every `step`-th column from `first`.
  WL_HD float sum_of_squares(int64_t row, int first, int step) const {
    float sum = 0;
    for (int64_t col = first; col < vectors.cols; col += step) sum += vectors(row, col) * vectors(row, col);
    return sum;
  }
};

void row_lengths(const wl::Stream& stream, const RowLengths& arguments);
