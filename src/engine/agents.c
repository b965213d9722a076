#include "engine/agents.h"

#include "base/hash.h"

// The key is "MD5:PATH", and the value that file's digest.
static conch_status check_digest(const conch_model_files *files, const conch_config_pair *entry,
                                 conch_arena *arena) {
  conch_text name = entry->key;
  if (!conch_text_is_caseless(conch_text_cut(&name, ':'), "MD5") || !name.size) {
    return conch_invalid("the key '%.*s' should be MD5:PATH", CONCH_SHOW(entry->key));
  }
  const char *path;
  CONCH_TRY(conch_repository_locate(files, name, arena, &path));
  conch_hash digest;
  CONCH_TRY(conch_hash_md5(path, &digest));
  if (conch_text_is_caseless(conch_text_trim(entry->value), digest.hex)) return CONCH_OK;
  return conch_invalid("%s: its MD5 is %s, but the config expects %.*s", path, digest.hex,
                       CONCH_SHOW(entry->value));
}

conch_status conch_run_repository_agents(const conch_model_files *files, conch_arena *arena) {
  const conch_config_repository_agents *all = files->config->model_repository_agents;
  for (size_t i = 0; all && i < all->agents_count; i++) {
    const conch_config_plugin *agent = &all->agents[i];
    if (!conch_text_is(agent->name, "checksum")) {
      return conch_fail(CONCH_UNSUPPORTED, "conch has no repository agent '%.*s'",
                        CONCH_SHOW(agent->name));
    }
    for (size_t k = 0; k < agent->parameters_count; k++) {
      CONCH_TRY(conch_status_wrap(check_digest(files, &agent->parameters[k], arena), "checksum"));
    }
  }
  return CONCH_OK;
}
