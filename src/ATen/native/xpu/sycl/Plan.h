// Which of our algorithms fits a shape on a device. Pure, apart from reading the device's limits.
#pragma once

#include <cstdint>

namespace at::native::xpu::qr {

struct Limits {
  int64_t local_bytes; // For one work-group.
  int64_t lanes;       // Work-items in a sub-group.
  int64_t sub_groups;  // In one work-group, at most.
  int64_t team;        // How many of them are worth synchronising.
};

// The current device's limits, or those that a test has forced.
Limits current_limits();

enum class Op { Geqrf, Orgqr, Ormqr };

struct Problem {
  Op op;
  int64_t batch;
  int64_t rows; // The length of a reflector.
  int64_t reflectors;
  int64_t vectors; // How many columns (for ormqr from the right, rows) they act on.
  int64_t element_bytes;

  // Of one matrix's operands, without tau.
  int64_t elements() const {
    return rows * (op == Op::Ormqr ? reflectors + vectors : vectors);
  }
};

enum class Regime {
  Tiny,   // A work-item for each matrix.
  Small,  // A work-group for each matrix.
  Tall,   // Too long for a work-group, and narrow: most of the work is in TSQR panels.
  Medium, // The rest: panels as for Small or Tall, and most of the work in matrix products.
};

Regime regime_of(const Problem& problem, const Limits& limits);

// The local memory of a work-group in the tiny regime.
int64_t tiny_local_bytes(const Problem& problem, const Limits& limits);

// The local memory that one sub-group needs for a strip of this many rows.
int64_t strip_bytes(int64_t rows, int64_t element_bytes, const Limits& limits);

// The most rows that a work-group factors.
int64_t group_rows(int64_t element_bytes, const Limits& limits);

// The rows of a block in TSQR's tree: a multiple of `columns`, so that no triangle is split.
int64_t tsqr_block_rows(int64_t columns, int64_t element_bytes, const Limits& limits);

// The rows that one sub-group sums over in a long inner product.
int64_t slab_rows(const Limits& limits);

// The reflectors in one panel of the blocked algorithms.
int64_t panel_columns(const Problem& problem, const Limits& limits);

} // namespace at::native::xpu::qr
