#include "protocol/outgoing.h"

typedef struct loan {
  size_t place;  // how many of the message's own bytes come before it
  conch_text values;
} loan;

static size_t loan_count(const conch_outgoing *outgoing) {
  return outgoing->loans.size / sizeof(loan);
}

static loan loan_at(const conch_outgoing *outgoing, size_t index) {
  loan record;
  memcpy(&record, outgoing->loans.data + index * sizeof(loan), sizeof(loan));
  return record;
}

void conch_outgoing_lend(conch_outgoing *outgoing, conch_text values) {
  if (values.size < CONCH_SMALLEST_LOAN) {
    conch_bytes_append_text(&outgoing->bytes, values);
    return;
  }
  loan record = {outgoing->bytes.size, values};
  conch_bytes_append(&outgoing->loans, &record, sizeof(record));
  if (!outgoing->loans.failed) outgoing->borrowed += values.size;
}

conch_status conch_outgoing_status(const conch_outgoing *outgoing) {
  return outgoing->bytes.failed || outgoing->loans.failed ? conch_out_of_memory() : CONCH_OK;
}

size_t conch_outgoing_piece_count(const conch_outgoing *outgoing) {
  return 2 * loan_count(outgoing) + 1;
}

conch_text conch_outgoing_piece(const conch_outgoing *outgoing, size_t index) {
  size_t next = index / 2;
  if (index % 2) return loan_at(outgoing, next).values;
  size_t start = next ? loan_at(outgoing, next - 1).place : 0;
  size_t end = next < loan_count(outgoing) ? loan_at(outgoing, next).place : outgoing->bytes.size;
  return end > start ? (conch_text){outgoing->bytes.data + start, end - start} : CONCH_TEXT("");
}

conch_status conch_outgoing_flatten(conch_outgoing *outgoing) {
  CONCH_TRY(conch_outgoing_status(outgoing));
  if (!outgoing->borrowed) return CONCH_OK;
  conch_bytes flat = {0};
  if (!conch_bytes_reserve(&flat, conch_outgoing_size(outgoing))) return conch_out_of_memory();
  for (size_t i = 0; i < conch_outgoing_piece_count(outgoing); i++) {
    conch_bytes_append_text(&flat, conch_outgoing_piece(outgoing, i));
  }
  conch_outgoing_clear(outgoing);
  outgoing->bytes = flat;
  return CONCH_OK;
}

conch_status conch_outgoing_compress(conch_outgoing *outgoing, conch_compression compression) {
  CONCH_TRY(conch_outgoing_flatten(outgoing));
  if (compression == CONCH_COMPRESSION_NONE) return CONCH_OK;
  conch_bytes packed = {0};
  conch_status status = conch_compress(compression, conch_bytes_text(&outgoing->bytes), &packed);
  conch_bytes_clear(status ? &packed : &outgoing->bytes);
  if (!status) outgoing->bytes = packed;
  return status;
}

void conch_outgoing_clear(conch_outgoing *outgoing) {
  conch_bytes_clear(&outgoing->bytes);
  conch_bytes_clear(&outgoing->loans);
  outgoing->borrowed = 0;
}
