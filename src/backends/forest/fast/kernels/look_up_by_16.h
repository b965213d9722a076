// look_up, for levels whose byte shuffle reaches only 16 entries: up to 8 shuffles, blended.
#pragma once

INLINE byte_vector look_up_32(const uint8_t *table, byte_vector indices) {
  return blend(has_bit(indices, 4), look_up_16(table + 16, indices), look_up_16(table, indices));
}

INLINE byte_vector look_up_64(const uint8_t *table, byte_vector indices) {
  return blend(has_bit(indices, 5), look_up_32(table + 32, indices), look_up_32(table, indices));
}

INLINE byte_vector look_up(const void *table, unsigned bits, byte_vector indices) {
  const uint8_t *low = table;
  if (bits <= 4) return look_up_16(low, indices);
  if (bits == 5) return look_up_32(low, indices);
  if (bits == 6) return look_up_64(low, indices);
  return blend(has_bit(indices, 6), look_up_64(low + 64, indices), look_up_64(low, indices));
}
