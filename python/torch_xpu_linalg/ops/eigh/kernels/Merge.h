// One merge of divide and conquer, in four steps.
//
// Tearing T at an off-diagonal entry β leaves diag(T₁, T₂) + |β|·u·uᵀ. With Tᵢ = Qᵢ·Dᵢ·Qᵢᵀ, that is
// diag(Q₁, Q₂)·(D + ρ·z·zᵀ)·diag(Q₁, Q₂)ᵀ, where ρ = |β| and z is Q₁'s last row and ±Q₂'s first.
// A merge finds the eigenvectors U of D + ρ·z·zᵀ, by which the Qᵢ are then multiplied.
//
// Deflation sets aside a row whose z is negligible, and joins rows whose d nearly agree into a
// chain, which acts as one pole. LAPACK rotates Q's columns for that and multiplies what is left.
// Here all of it goes into U, so that no shape depends on the data and the host need not wait. A
// chain's rotations have a closed form: with tₖ = ‖(z₁ … zₖ)‖, the pole's vector is (z₁ … zᵣ) / tᵣ,
// and the k-th row to join sets aside the vector (z₁·zₖ / tₖ₋₁, …, zₖ₋₁·zₖ / tₖ₋₁, −tₖ₋₁) / tₖ.
//
// The other vectors are (D − λ)⁻¹·ẑ, for the ẑ that makes the computed λ exact. They are then
// orthogonal however close the λ are (Gu and Eisenstat, "A divide-and-conquer algorithm for the
// symmetric tridiagonal eigenproblem", SIAM J. Matrix Anal. Appl. 16, 1995).
#pragma once

#include "Secular.h"

inline constexpr int kRealArrays = 12, kIntArrays = 6;

// What the kernels of a merge hand on, in arrays of the node's width. Each row of D gives one
// eigenvalue: the first of a chain has the root after its pole, and the others are deflated.
struct Merge {
  Real* reals;
  int* ints;
  int width;

  Merge(Real* reals, int* ints, int64_t node, int width)
      : reals(reals + node * kRealArrays * width),
        ints(ints + node * kIntArrays * width),
        width(width) {}

  // By row.
  Real* z() const {
    return reals;
  }
  Real* norm_before() const {
    return reals + width; // tₖ₋₁
  }
  Real* norm_after() const {
    return reals + 2 * width; // tₖ
  }
  Real* eigenvalue() const {
    return reals + 3 * width;
  }
  int* pole_of() const {
    return ints; // or −1 if its z is negligible
  }
  int* position() const {
    return ints + width; // among the sorted d
  }
  int* rank() const {
    return ints + 2 * width; // among the sorted eigenvalues
  }
  // By position.
  int* row_at() const {
    return ints + 3 * width;
  }
  // By pole, with D and ρ divided by `unit`.
  Real* poles() const {
    return reals + 4 * width;
  }
  Real* weights() const {
    return reals + 5 * width; // ρ·tᵣ²
  }
  Real* chain_norm() const {
    return reals + 6 * width; // tᵣ
  }
  Real* origin() const {
    return reals + 7 * width;
  }
  Real* offset() const {
    return reals + 8 * width;
  }
  Real* exact_z() const {
    return reals + 9 * width; // ẑ
  }
  Real* stretch() const {
    return reals + 10 * width; // ẑ / tᵣ
  }
  int* first_row() const {
    return ints + 4 * width;
  }

  Real& unit() const {
    return reals[11 * width];
  }
  int& count() const {
    return ints[5 * width]; // of the poles
  }
};

// The rows that have so far joined one pole.
struct Chain {
  Real pole, norm;
  Sum<Real> squares;

  // Whether the rotation that moves all of the weight to one row leaves at most `tolerance` beside
  // the diagonal.
  bool admits(Real d, Real z, Real tolerance) const {
    return (d - pole) * sycl::fabs(z) * norm <= tolerance * (squares.total + z * z);
  }
  // Returns the eigenvalue that is set aside.
  Real join(Real d, Real z) {
    squares.add(z * z);
    norm = quick_root(squares.total);
    const Real move = (d - pole) * quick_quotient(z * z, squares.total);
    pole = least(pole + move, d);
    return d - move;
  }
};

// Of the lanes that are marked: how many there are and the last of them, or −1; in all, and before
// this lane.
struct Tally {
  int total, last, before = 0, previous = -1;

  INLINE explicit Tally(bool marked) : total(marked), last(marked ? lane() : -1) {
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const int their_total = sycl::permute_group_by_xor(sub_group(), total, distance);
      const int their_last = sycl::permute_group_by_xor(sub_group(), last, distance);
      if (lane() & distance) {
        before += their_total;
        previous = greatest(previous, their_last);
      }
      total += their_total;
      last = greatest(last, their_last);
    }
  }
};

// Fills `z`, `position` and `row_at`. The two halves of `d` are sorted.
INLINE void interleave(const Merge& m, const Real* d, const Real* q, int size, Real beta) {
  const int half = m.width / 2, upper = least(half, size);
  for (int row = lane(); row < size; row += kLanes) {
    const bool in_upper = row < half;
    int low = in_upper ? upper : 0, high = in_upper ? size : upper;
    while (low < high) {
      const int middle = (low + high) / 2;
      const bool before = precedes(d[middle], middle, d[row], row);
      low = before ? middle + 1 : low;
      high = before ? high : middle;
    }
    m.position()[row] = row + low - upper;
    m.row_at()[row + low - upper] = row;
    // Q₁'s last row and Q₂'s first are neighbours in memory.
    const Real z = q[int64_t(half - 1) * half + row];
    m.z()[row] = !in_upper & (beta < 0) ? -z : z;
  }
}

// The first step, by one sub-group. `d` has the halves' eigenvalues, and `q` their vectors.
INLINE void deflate_node(const Merge& m, const Real* d, const Real* q, int size, Real beta) {
  interleave(m, d, q, size, beta);
  sub_group_barrier();

  Real largest = greatest(sycl::fabs(beta), kNegligible);
  for (int row = lane(); row < size; row += kLanes) {
    largest = greatest(largest, sycl::fabs(d[row]));
  }
  largest = over_team(largest, kLanes, kMax);
  const Scaling scaled(largest);
  // An eighth of LAPACK's, since a thousand deflations may add up beside one large eigenvalue.
  const Real tolerance = kRoundoff * scaled(largest), rho = scaled(sycl::fabs(beta));

  Chain chain{};
  int count = 0;
#pragma unroll 1
  for (int base = 0; base < size; base += kLanes) {
    const bool valid = base + lane() < size;
    const int row = valid ? m.row_at()[base + lane()] : 0;
    const Real own_d = scaled(d[row]), own_z = valid ? m.z()[row] : 0;
    Real eigenvalue = d[row], norm_before = 0;
    Chain own_chain{};
    int pole = -1;
    bool ends_chain = false; // as far as this round of lanes goes
    // As a rule each row that counts starts a chain, which all lanes can check at once. Otherwise
    // all follow a sequential scan.
    const bool counts = rho * sycl::fabs(own_z) > tolerance;
    const Tally tally(counts);
    const auto alone = [&](int source) INLINED {
      const Real z = sycl::select_from_group(sub_group(), own_z, source);
      return Chain{sycl::select_from_group(sub_group(), own_d, source), sycl::fabs(z), {z * z}};
    };
    const Chain before = alone(greatest(tally.previous, 0)), last = alone(greatest(tally.last, 0));
    const bool joins = tally.previous >= 0 ? before.admits(own_d, own_z, tolerance)
                                           : count > 0 && chain.admits(own_d, own_z, tolerance);
    const bool scans = in_any_lane(counts & joins);
    if (!scans) {
      if (counts) {
        own_chain = {own_d, sycl::fabs(own_z), {own_z * own_z}};
        pole = count + tally.before;
        ends_chain = true;
      }
      chain = tally.last < 0 ? chain : last;
      count += tally.total;
    }
#pragma unroll 1
    for (int source = 0; source < (scans ? kLanes : 0); ++source) {
      const Real next_d = from_lane(own_d, source), z = from_lane(own_z, source);
      if (rho * sycl::fabs(z) <= tolerance) {
        continue;
      }
      const bool mine = source == lane();
      if (count > 0 && chain.admits(next_d, z, tolerance)) {
        norm_before = mine ? chain.norm : norm_before;
        const Real aside = chain.join(next_d, z);
        eigenvalue = mine ? aside * scaled.unit : eigenvalue;
        ends_chain &= pole != count - 1;
      } else {
        chain = {next_d, sycl::fabs(z), {z * z}};
        ++count;
      }
      if (mine) {
        own_chain = chain;
        pole = count - 1;
        ends_chain = true;
      }
    }
    if (valid) {
      m.pole_of()[row] = pole;
      m.eigenvalue()[row] = eigenvalue;
      m.norm_before()[row] = norm_before;
      m.norm_after()[row] = own_chain.norm;
    }
    if ((pole >= 0) & (norm_before == 0)) {
      m.first_row()[pole] = row;
    }
    if (ends_chain) {
      m.poles()[pole] = own_chain.pole;
      m.weights()[pole] = rho * own_chain.squares.total;
      m.chain_norm()[pole] = own_chain.norm;
    }
    sub_group_barrier();
  }
  if (lane() == 0) {
    m.unit() = scaled.unit;
    m.count() = count;
  }
}

// In each of the other steps, a team takes one index.
INLINE void find_root(const Merge& m, const Team& team, int index) {
  const int count = m.count();
  const Root root = Secular{m.poles(), m.weights(), count}.root(team, index, index < count);
  if (team.leads() & (index < count)) {
    m.origin()[index] = root.origin;
    m.offset()[index] = root.offset;
    m.eigenvalue()[m.first_row()[index]] = (root.origin + root.offset) * m.unit();
  }
}

// Finds ẑᵢ² = (λᵢ − dᵢ)·∏ (λⱼ − dᵢ) / (dⱼ − dᵢ), over j ≠ i. The roots interlace the poles, so no
// part of the product leaves the range. Also sorts the eigenvalues into `values`, times `unit`.
INLINE void fit_weight(
    const Merge& m, const Team& team, int index, int size, Real* values, Real unit) {
  const int count = index < m.count() ? m.count() : 0;
  const Real pole = count ? m.poles()[index] : 0;
  Real product = 1;
  overlapping(team.member, count, team.size, [&](int j) INLINED {
    const Real to_root = (m.origin()[j] - pole) + m.offset()[j];
    const Real ratio = quick_quotient(to_root, j == index ? 1 : m.poles()[j] - pole);
    product *= j == index ? 1 : ratio;
  });
  product = over_team(product, team.size, [](Real a, Real b) INLINED { return a * b; });
  if (team.leads() & (count > 0)) {
    const Real z = sycl::sqrt(product * ((m.origin()[index] - pole) + m.offset()[index]));
    m.exact_z()[index] = z;
    m.stretch()[index] = z / m.chain_norm()[index];
  }

  size = index < size ? size : 0;
  const Real value = size ? m.eigenvalue()[index] : 0;
  int before = 0;
  overlapping(team.member, size, team.size, [&](int j) INLINED {
    before += precedes(m.eigenvalue()[j], j, value, index);
  });
  const int rank = int(team.sum(Real(before)));
  if (team.leads() & (size > 0)) {
    m.rank()[index] = rank;
    values[rank] = value * unit;
  }
}

// Calls `store(row, col, entry)` for one column of U, if that is among the first `columns`.
template <typename Store>
INLINE void form_vector(
    const Merge& m, const Team& team, int index, int size, int columns, Store store) {
  size = index < size ? size : 0;
  const int pole = size ? m.pole_of()[index] : -1;
  const Real norm_before = pole >= 0 ? m.norm_before()[index] : 0;
  const bool is_root = (pole >= 0) & (norm_before == 0);

  const Real origin = is_root ? m.origin()[pole] : 0, offset = is_root ? m.offset()[pole] : 0;
  const auto from_root = [&](int i) INLINED { return (m.poles()[i] - origin) - offset; };
  Real squares = 0;
  overlapping(team.member, is_root ? m.count() : 0, team.size, [&](int i) INLINED {
    squares += abs2(m.exact_z()[i] * quick_inverse(from_root(i)));
  });
  squares = team.sum(squares);
  const int rank = size ? m.rank()[index] : index;
  if (!team.valid | (rank >= columns)) {
    return;
  }

  // The factor of the other rows' entries, and a deflated vector's entry in its own row.
  Real factor = 0, own = 1;
  if (is_root) {
    factor = 1 / sycl::sqrt(squares);
  } else if (pole >= 0) {
    factor = m.z()[index] / (norm_before * m.norm_after()[index]);
    own = -norm_before / m.norm_after()[index];
  }
  if (is_root) {
    const auto entry = [&](int row) INLINED {
      const int chain = row < size ? m.pole_of()[row] : -1, at = greatest(chain, 0);
      const Real x = m.z()[row] * m.stretch()[at] * quick_inverse(from_root(at)) * factor;
      return chain < 0 ? 0 : x;
    };
    prefetching<4>(team.member, m.width, team.size, entry, [&](int row, Real x) INLINED {
      store(row, rank, x);
    });
    return;
  }
  const int position = size ? m.position()[index] : 0;
#pragma unroll 1
  for (int row = team.member; row < m.width; row += team.size) {
    const bool earlier =
        pole >= 0 && row < size && m.pole_of()[row] == pole && m.position()[row] < position;
    store(row, rank, earlier ? m.z()[row] * factor : (row == index) & (size > 0) ? own : 0);
  }
}
