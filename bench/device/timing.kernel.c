#include "device/dialect/kernel.h"

#define ORDER 10
#define AT(row, column) ((row) * ((row) + 1) / 2 + (column))

// Solves A x = b by Cholesky's method. Each of the 55 elements of A's lower triangle, and each of
// b and x, is an array of `stride` values.
KERNEL(timed_solve, IN(f32, a), IN(f32, b), VALUE(u32, stride), OUT(f32, x)) {
  EACH_VECTOR(i, live) {
    vf32 lower[AT(ORDER, 0)], inverse[ORDER], y[ORDER];
    UNROLL for (u32 row = 0; row < ORDER; row++) {
      y[row] = load_vf32(b + (u64)row * stride + i, live);
      UNROLL for (u32 column = 0; column <= row; column++) {
        vf32 sum = load_vf32(a + (u64)AT(row, column) * stride + i, live);
        UNROLL for (u32 k = 0; k < column; k++) sum -= lower[AT(row, k)] * lower[AT(column, k)];
        if (column == row) {
          inverse[row] = 1.0f / sqrt_vf32(sum);
        } else {
          lower[AT(row, column)] = sum * inverse[column];
          y[row] -= lower[AT(row, column)] * y[column];
        }
      }
      y[row] *= inverse[row];
    }
    UNROLL for (i32 row = ORDER - 1; row >= 0; row--) {
      UNROLL for (u32 k = row + 1; k < ORDER; k++) y[row] -= lower[AT(k, row)] * y[k];
      y[row] *= inverse[row];
      store_vf32(x + (u64)row * stride + i, live, y[row]);
    }
  }
}

// Takes each value `steps` along a sequence of pseudo-random numbers.
KERNEL(timed_steps, OUT(u32, x), VALUE(u32, steps)) {
  EACH_ITEM(i) {
    u32 value = x[i];
    for (u32 step = 0; step < steps; step++) value = (value ^ value >> 15) * 1664525u + 1013904223u;
    x[i] = value;
  }
}
