#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"

// The depth also ends a loop of symbolic links.
enum { DEEPEST_FOLDER = 8, CHUNK_SIZE = 32 << 10 };

static conch_status feed_file(const char *path, void (*feed)(void *, const void *, size_t),
                              void *state) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // opening a pipe must not hang
  if (file < 0) return conch_fail_errno(errno, "%s", path);
  char chunk[CHUNK_SIZE];
  ssize_t count;
  while ((count = read(file, chunk, sizeof(chunk))) > 0 || (count < 0 && errno == EINTR)) {
    if (count > 0) feed(state, chunk, (size_t)count);
  }
  conch_status status = count < 0 ? conch_fail_errno(errno, "%s", path) : CONCH_OK;
  close(file);
  return status;
}

static void feed_xxh3(void *state, const void *data, size_t size) {
  XXH3_128bits_update(state, data, size);
}

static conch_status add_path(XXH3_state_t *state, const char *path, int depth, conch_arena *arena,
                             uint64_t *bytes) {
  struct stat facts;
  if (stat(path, &facts)) return depth ? CONCH_OK : conch_fail_errno(errno, "%s", path);
  if (S_ISREG(facts.st_mode)) {
    *bytes += (uint64_t)facts.st_size;
    return feed_file(path, feed_xxh3, state);
  }
  if (!S_ISDIR(facts.st_mode) || depth == DEEPEST_FOLDER) return CONCH_OK;
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_folder_list(path, arena, &names, &count));
  for (size_t i = 0; i < count; i++) {
    const char *inner = conch_arena_printf(arena, "%s/%s", path, names[i].data);
    if (!inner) return conch_out_of_memory();
    XXH3_128bits_update(state, names[i].data, names[i].size + 1);
    CONCH_TRY(add_path(state, inner, depth + 1, arena, bytes));
  }
  return CONCH_OK;
}

static conch_hash hash_of(XXH128_hash_t digest) {
  conch_hash hash = {0};
  snprintf(hash.hex, sizeof(hash.hex), "%016" PRIx64 "%016" PRIx64, digest.high64, digest.low64);
  return hash;
}

conch_hash conch_hash_text(conch_text text) {
  return hash_of(XXH3_128bits(text.data, text.size));
}

conch_status conch_hash_paths(const char *const *paths, size_t count, conch_hash *out_hash) {
  XXH3_state_t *state = XXH3_createState();
  if (!state) return conch_out_of_memory();
  XXH3_128bits_reset(state);
  conch_arena arena = {0};
  conch_status status = CONCH_OK;
  uint64_t bytes = 0;
  for (size_t i = 0; i < count && !status; i++)
    status = add_path(state, paths[i], 0, &arena, &bytes);
  *out_hash = hash_of(XXH3_128bits_digest(state));
  out_hash->bytes = bytes;
  conch_arena_clear(&arena);
  XXH3_freeState(state);
  return status;
}

static void feed_md5(void *state, const void *data, size_t size) {
  EVP_DigestUpdate(state, data, size);
}

conch_status conch_hash_md5(const char *path, conch_hash *out_hash) {
  EVP_MD_CTX *state = EVP_MD_CTX_new();
  if (!state) return conch_out_of_memory();
  conch_status status = EVP_DigestInit_ex(state, EVP_md5(), NULL)
                            ? feed_file(path, feed_md5, state)
                            : conch_fail(CONCH_UNSUPPORTED, "this system's OpenSSL refuses MD5");
  unsigned char digest[EVP_MAX_MD_SIZE] = {0};
  if (!status) EVP_DigestFinal_ex(state, digest, NULL);
  for (size_t i = 0; i < sizeof(out_hash->hex) / 2; i++)
    snprintf(out_hash->hex + 2 * i, 3, "%02x", digest[i]);
  EVP_MD_CTX_free(state);
  return status;
}
