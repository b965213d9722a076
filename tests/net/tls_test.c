// Both ends of TLS in memory, with the bytes between them cut anywhere or damaged.
#include "net/tls.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "base/memory.h"
#include "support/scratch.h"
#include "support/test.h"

typedef struct end {
  conch_tls *tls;
  conch_bytes sealed, plain;  // on its way to the other; what it has received
} end;

static scratch *folder;
static conch_tls_files files;
static conch_tls_context *server_context, *client_context;

static void write_own_certificate(const char *path) {
  EVP_PKEY *key = NULL;
  EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_id(EVP_PKEY_ED25519, NULL);
  require(EVP_PKEY_keygen_init(maker) == 1 && EVP_PKEY_keygen(maker, &key) == 1);
  X509 *certificate = X509_new();
  X509_NAME *name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"here.test", -1, -1,
                             0);
  X509_set_issuer_name(certificate, name);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
  X509_set_pubkey(certificate, key);
  FILE *file = fopen(path, "w");
  require(file && X509_sign(certificate, key, NULL) && PEM_write_X509(file, certificate));
  require(PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) && fclose(file) == 0);
  X509_free(certificate);
  EVP_PKEY_free(key);
  EVP_PKEY_CTX_free(maker);
}

static int set_up(void **state __attribute__((unused))) {
  folder = scratch_create();
  const char *path = scratch_path(folder, "both.pem");
  write_own_certificate(path);
  files = (conch_tls_files){path, path, path};
  assert_ok(conch_tls_context_create(&files, CONCH_TLS_HTTP2_SERVER, &server_context));
  assert_ok(conch_tls_context_create(&files, CONCH_TLS_CLIENT, &client_context));
  return 0;
}

static int tear_down(void **state __attribute__((unused))) {
  conch_tls_context_destroy(server_context);
  conch_tls_context_destroy(client_context);
  scratch_destroy(folder);
  return 0;
}

static conch_status deliver(end *from, end *to, uint64_t *seed) {
  for (size_t at = 0, size; at < from->sealed.size; at += size) {
    size = 1 + test_random(seed) % (UINT64_C(1) << test_random(seed) % 17);
    size = CONCH_MIN(size, from->sealed.size - at);
    CONCH_TRY(conch_tls_unseal(to->tls, (conch_text){from->sealed.data + at, size}, &to->plain,
                               &to->sealed));
  }
  from->sealed.size = 0;
  return CONCH_OK;
}

static conch_status meet(end ends[2], const char *host, uint64_t *seed) {
  end *client = &ends[0], *server = &ends[1];
  *client = (end){conch_tls_connect(client_context, host, true)};
  *server = (end){conch_tls_accept(server_context)};
  if (!client->tls || !server->tls) return conch_out_of_memory();
  CONCH_TRY(conch_tls_unseal(client->tls, (conch_text){0}, &client->plain, &client->sealed));
  while (client->sealed.size) {
    assert_true(conch_tls_awaits_peer(server->tls));
    CONCH_TRY(deliver(client, server, seed));
    CONCH_TRY(deliver(server, client, seed));
  }
  assert_true(conch_tls_is_established(client->tls) && conch_tls_is_established(server->tls));
  return CONCH_OK;
}

static void part(end ends[2]) {
  for (size_t i = 0; i < 2; i++) {
    conch_tls_destroy(ends[i].tls);
    conch_bytes_clear(&ends[i].sealed);
    conch_bytes_clear(&ends[i].plain);
  }
}

static conch_status converse(end ends[2], uint64_t *seed) {
  static char text[100000];
  for (size_t i = 0; i < sizeof(text); i++) text[i] = (char)test_random(seed);
  CONCH_TRY(meet(ends, "HERE.test.", seed));
  for (size_t turn = 0; turn < 6; turn++) {
    end *from = &ends[turn % 2], *to = &ends[1 - turn % 2];
    conch_text said = {text, test_random(seed) % sizeof(text) >> test_random(seed) % 12};
    to->plain.size = 0;
    CONCH_TRY(conch_tls_seal(from->tls, said, &from->sealed));
    if (turn >= 4) conch_tls_seal_end(from->tls, &from->sealed);
    CONCH_TRY(conch_bytes_status(&from->sealed));
    CONCH_TRY(deliver(from, to, seed));
    assert_true(conch_text_equal(conch_bytes_text(&to->plain), said));
    assert_false(conch_tls_awaits_peer(to->tls));
    assert_int_equal(conch_tls_has_ended(to->tls), turn >= 4);
  }
  return CONCH_OK;
}

TEST(what_is_sealed_arrives_however_it_is_cut) {
  end ends[2];
  for (uint64_t i = 0, seed = 1; i < 30; i++) {
    assert_ok(converse(ends, &seed));
    part(ends);
  }
}

TEST(a_changed_byte_gives_no_text) {
  end ends[2];
  for (uint64_t place = 0, seed = 2; place < 27; place++) {
    assert_ok(meet(ends, "here.test", &seed));
    assert_ok(conch_tls_seal(ends[0].tls, CONCH_TEXT("hello"), &ends[0].sealed));
    require(place < ends[0].sealed.size);
    ends[0].sealed.data[place] ^= 0x20;
    conch_status status = deliver(&ends[0], &ends[1], &seed);
    assert_true((status || conch_tls_awaits_peer(ends[1].tls)) && !ends[1].plain.size);
    conch_status_free(status);
    part(ends);
  }
}

TEST(another_name_is_refused) {
  const char *hosts[] = {"there.test", "here.test.other", "a.here.test",
                         ".test",      "127.0.0.1",       "::1%lo"};
  end ends[2];
  for (uint64_t i = 0, seed = 3; i < CONCH_COUNT_OF(hosts); i++) {
    assert_fails(meet(ends, hosts[i], &seed), CONCH_UNAVAILABLE, "mismatch");
    part(ends);
  }
}

TEST(each_allocation_may_fail) {
  end ends[2];
  for (int64_t successes = 0;; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = converse(ends, &(uint64_t){4});
    bool failed = conch_memory_stop_failing();
    assert_true(failed || !status);
    conch_status_free(status);
    part(ends);
    if (!failed) break;
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(what_is_sealed_arrives_however_it_is_cut),
      cmocka_unit_test(a_changed_byte_gives_no_text),
      cmocka_unit_test(another_name_is_refused),
      cmocka_unit_test(each_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
