// The policy's health, and the ring in which each step leaves its figures for the host.
#pragma once

#include "series.h"

namespace trainer {

// Moves health toward min(1, live share / live_share) min(1, mean gap / q_gap).
struct GaugeHealth {
  Span<const float> gaps, dead_units;
  float units, span, live_share, q_gap;
  Span<float> mean_gap, health;
  WL_FIELDS(gaps, dead_units, units, span, live_share, q_gap, mean_gap, health)

  void check() const {
    require(gaps.size > 0, "needs gaps");
    require(dead_units.size == 1 && mean_gap.size == 1 && health.size == 1, "a gauge has one element");
  }

  WL_HD float identity() const { return 0; }
  WL_HD float combine(float a, float b) const { return a + b; }
  WL_HD float operator()(int64_t index) const { return gaps[index]; }

  WL_HD void finish(float total) const {
    mean_gap[0] = total / static_cast<float>(gaps.size);
    const float alive = wl::smaller((1 - dead_units[0] / units) / live_share, 1.0f);
    const float decided = wl::is_finite(total) ? wl::smaller(mean_gap[0] / q_gap, 1.0f) : 0;
    health[0] += (alive * decided - health[0]) / span;
  }
};

// Copies the gauges to the ring's next row.
struct RecordGauges {
  Span<const float> gauges;
  Matrix<float> ring;
  Span<uint32_t> cursor;
  WL_FIELDS(gauges, ring, cursor)

  void check() const {
    require(ring.rows > 0 && ring.cols == gauges.size && cursor.size == 1, "the ring must fit the gauges");
  }

  WL_HD void operator()(int64_t index) const { ring(cursor[0] % ring.rows, index) = gauges[index]; }
  WL_HD void finish() const { cursor[0] = (cursor[0] + 1) % ring.rows; }
};

void gauge_health(const wl::Stream& stream, const GaugeHealth& arguments);
void record_gauges(const wl::Stream& stream, const RecordGauges& arguments);

}  // namespace trainer
