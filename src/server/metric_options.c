#include "server/metric_options.h"

#include "base/text.h"
#include "codec/number.h"
#include "codec/option_value.h"

static conch_status read_switch(conch_text key, conch_text word, bool *out_value) {
  if (conch_parse_switch(word, out_value)) return CONCH_OK;
  return conch_invalid("%.*s must be true or false, not '%.*s'", CONCH_SHOW(key), CONCH_SHOW(word));
}

static bool read_share(conch_text word, double *out_value) {
  return conch_parse_double(conch_text_trim(word), out_value) && *out_value >= 0 && *out_value <= 1;
}

// The error that Triton allows a quantile's rank is checked and dropped: ranks are exact here.
static conch_status read_quantiles(conch_text list, conch_metric_options *options) {
  options->quantile_count = 0;
  do {
    conch_text pair = conch_text_cut(&list, ','), rest = pair;
    double quantile, error;
    if (!read_share(conch_text_cut(&rest, ':'), &quantile) || !read_share(rest, &error)) {
      return conch_invalid("'%.*s' is not QUANTILE:ERROR, each from 0 to 1", CONCH_SHOW(pair));
    }
    size_t place = 0;  // one that is repeated would spoil the whole scrape
    while (place < options->quantile_count && options->quantiles[place] != quantile) place++;
    if (place == CONCH_MOST_QUANTILES) {
      return conch_invalid("there may be at most %d quantiles", CONCH_MOST_QUANTILES);
    }
    options->quantiles[place] = quantile;
    options->quantile_count += place == options->quantile_count;
  } while (list.size);
  return CONCH_OK;
}

conch_status conch_metric_options_take(conch_metric_options *options, const char *setting) {
  conch_text value = conch_text_of(setting), key = conch_text_cut(&value, '=');
  if (conch_text_is(key, "summary_quantiles")) return read_quantiles(value, options);
  if (conch_text_is(key, "summary_latencies")) return read_switch(key, value, &options->summaries);
  if (conch_text_is(key, "histogram_latencies")) {
    return read_switch(key, value, &options->histograms);
  }
  if (!conch_text_is(key, "counter_latencies")) {
    return conch_invalid(
        "'%.*s' is not counter_latencies, histogram_latencies, summary_latencies or "
        "summary_quantiles",
        CONCH_SHOW(key));
  }
  bool wanted = true;
  CONCH_TRY(read_switch(key, value, &wanted));
  options->without_durations = !wanted;
  return CONCH_OK;
}
