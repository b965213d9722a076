#include "protocol/grpc.h"

#include "base/clock.h"
#include "protocol/percent.h"
#include "protocol/samples.h"

TEST(reads_a_frame_as_it_arrives) {
  conch_text input = CONCH_TEXT("\1\0\0\0\3xyz\0");
  for (size_t size = 0; size <= input.size; size++) {
    conch_grpc_frame frame;
    assert_ok(conch_grpc_read_frame((conch_text){input.data, size}, 3, &frame));
    assert_int_equal(frame.size, size < 5 ? 0 : 8);
    assert_int_equal(frame.complete, size >= 8);
    if (!frame.complete) continue;
    assert_text(frame.payload, "xyz");
    assert_true(frame.compressed);
  }
}

TEST(refuses_a_frame_from_its_prefix) {
  conch_grpc_frame frame;
  assert_fails(conch_grpc_read_frame(CONCH_TEXT("\0\0\0\1\0"), 255, &frame),
               CONCH_RESOURCE_EXHAUSTED, "256 bytes");
  assert_fails(conch_grpc_read_frame(CONCH_TEXT("\0\x80\0\0\0"), SIZE_MAX, &frame),
               CONCH_RESOURCE_EXHAUSTED, "2147483647");
  assert_fails(conch_grpc_read_frame(CONCH_TEXT("\2\0\0\0\0"), 1, &frame), CONCH_INVALID_ARGUMENT,
               "flag");
}

static const char large[CONCH_SMALLEST_LOAN];

TEST(frames_count_what_they_borrow) {
  conch_outgoing outgoing = {0};
  for (int i = 0; i < 2; i++) {
    conch_grpc_mark mark = conch_grpc_begin_frame(&outgoing);
    conch_outgoing_lend(&outgoing, CONCH_TEXT("x"));
    conch_outgoing_lend(&outgoing, (conch_text){large, sizeof(large)});
    assert_ok(conch_grpc_end_frame(&outgoing, mark));
  }
  assert_int_equal(conch_outgoing_piece_count(&outgoing), 5);
  for (size_t piece = 0; piece < 4; piece += 2) {
    assert_text(conch_outgoing_piece(&outgoing, piece), "\0\0\0\x40\1x");
    assert_ptr_equal(conch_outgoing_piece(&outgoing, piece + 1).data, large);
  }
  assert_int_equal(conch_outgoing_piece(&outgoing, 4).size, 0);
  conch_outgoing_clear(&outgoing);
}

TEST(refuses_to_frame_two_gibibytes) {
  conch_outgoing outgoing = {0};
  conch_grpc_mark mark = conch_grpc_begin_frame(&outgoing);
  for (size_t size = 0; size <= INT32_MAX; size += sizeof(large)) {
    conch_outgoing_lend(&outgoing, (conch_text){large, sizeof(large)});
  }
  assert_fails(conch_grpc_end_frame(&outgoing, mark), CONCH_RESOURCE_EXHAUSTED, "2 GiB");
  conch_outgoing_clear(&outgoing);
}

static conch_status compress_a_loan(void *out_packed) {
  conch_outgoing *outgoing = out_packed;
  conch_outgoing_clear(outgoing);
  conch_outgoing_lend(outgoing, (conch_text){large, sizeof(large)});
  conch_outgoing_lend(outgoing, CONCH_TEXT("end"));
  return conch_outgoing_compress(outgoing, CONCH_COMPRESSION_GZIP);
}

TEST(compresses_what_it_borrows) {
  conch_outgoing outgoing = {0};
  sweep_allocations(compress_a_loan, &outgoing);
  conch_bytes plain = {0};
  assert_ok(conch_decompress(CONCH_COMPRESSION_GZIP, whole(&outgoing), SIZE_MAX, &plain));
  assert_int_equal(plain.size, sizeof(large) + 3);
  assert_memory_equal(plain.data + sizeof(large), "end", 3);
  conch_bytes_clear(&plain);
  conch_outgoing_clear(&outgoing);
}

TEST(reads_timeouts) {
  static const struct {
    const char *text;
    int64_t deadline;
  } cases[] = {
      {"0n", 10},         {"7n", 17},          {"1u", 1010},          {"2m", 2000010},
      {"3S", 3000000010}, {"1M", 60000000010}, {"1H", 3600000000010}, {"99999999H", CONCH_NEVER},
  };
  int64_t deadline;
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_ok(conch_grpc_read_timeout(conch_text_of(cases[i].text), 10, &deadline));
    assert_int_equal(deadline, cases[i].deadline);
  }
  static const char *const bad[] = {"", "S", "12", "1s", "-1S", "+1S", "1.5S", "1 S"};
  for (size_t i = 0; i < CONCH_COUNT_OF(bad); i++) {
    assert_fails(conch_grpc_read_timeout(conch_text_of(bad[i]), 0, &deadline),
                 CONCH_INVALID_ARGUMENT, "grpc-timeout");
  }
}

TEST(reads_other_headers) {
  assert_true(conch_grpc_is_content_type(CONCH_TEXT("application/grpc")));
  assert_true(conch_grpc_is_content_type(CONCH_TEXT("application/grpc+proto; a=b")));
  assert_false(conch_grpc_is_content_type(CONCH_TEXT("application/grpc-web")));
  conch_compression encoding;
  assert_ok(conch_grpc_read_encoding(CONCH_TEXT("deflate"), &encoding));
  assert_int_equal(encoding, CONCH_COMPRESSION_DEFLATE);
  assert_fails(conch_grpc_read_encoding(CONCH_TEXT("snappy"), &encoding), CONCH_UNSUPPORTED,
               "snappy");
}

TEST(status_messages_are_safe_header_values) {
  conch_bytes bytes = {0};
  conch_status status = conch_invalid(" 5%% of\r\n\xc3\xa9\xff ");
  conch_grpc_write_status_message(status, &bytes);
  assert_text(conch_bytes_text(&bytes), "%205%25 of%0D%0A%C3%A9%EF%BF%BD%20");
  conch_status_free(status);

  char noise[4000] = {0};
  memset(noise, 0xff, sizeof(noise) - 1);
  status = conch_invalid("%s", noise);
  bytes.size = 0;
  conch_grpc_write_status_message(status, &bytes);
  assert_in_range(bytes.size, 1000, 7000);
  assert_true(conch_text_ends_with(conch_bytes_text(&bytes), "%EF%BF%BD"));
  conch_status_free(status);
  conch_bytes_clear(&bytes);
}

TEST(percent_encoding_round_trips) {
  char all[255];
  for (size_t i = 0; i < sizeof(all); i++) all[i] = (char)(i + 1);
  conch_bytes encoded = {0};
  conch_arena arena = {0};
  conch_text decoded;
  conch_percent_encode((conch_text){all, sizeof(all)}, &encoded);
  assert_ok(conch_percent_decode(conch_bytes_text(&encoded), &arena, &decoded));
  assert_true(conch_text_equal(decoded, (conch_text){all, sizeof(all)}));
  conch_arena_clear(&arena);
  conch_bytes_clear(&encoded);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_a_frame_as_it_arrives),
      cmocka_unit_test(refuses_a_frame_from_its_prefix),
      cmocka_unit_test(frames_count_what_they_borrow),
      cmocka_unit_test(refuses_to_frame_two_gibibytes),
      cmocka_unit_test(compresses_what_it_borrows),
      cmocka_unit_test(reads_timeouts),
      cmocka_unit_test(reads_other_headers),
      cmocka_unit_test(status_messages_are_safe_header_values),
      cmocka_unit_test(percent_encoding_round_trips),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
