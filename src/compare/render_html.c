#include "codec/utf8.h"
#include "compare/chart.h"
#include "compare/render.h"
#include "compare/summary.h"
#include "compare/words.h"

// A longer table starts folded.
enum { MOST_OPEN_ROWS = 100 };

// The policy keeps the page from running or fetching anything, should escaping ever fail.
static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
    "<meta name=generator content='conch " CONCH_VERSION "'>\n";

static const char style[] =
    "<style>\n"
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2230;--faint:#5d6778;"
    "--line:#e3e6eb;--a:#2f6fd0;--b:#e07b00;--same:#6f7c90;--off:#d0244a;--good:#177a4b;--mild:#"
    "9a6700}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#11151c;--card:#1a202a;--ink:#e5e9f0;"
    "--faint:#9aa5b6;--line:#2c3442;--a:#6aa5ff;--b:#ffab40;--same:#93a0b5;--off:#ff6b8a;"
    "--good:#4cc38a;--mild:#e3b341}}\n"
    "body{margin:0 auto;max-width:1200px;padding:24px;background:var(--page);color:var(--ink);"
    "font:14px/1.45 system-ui,sans-serif}\n"
    ".different{--tone:var(--off)}.identical{--tone:var(--good)}.tolerated,.warning{--tone:var(--"
    "mild)}\n"
    "header,details,.warning{background:var(--card);border:1px solid var(--line);border-radius:8px;"
    "padding:14px 20px;margin:0 0 14px;overflow-wrap:anywhere}\n"
    "header,.warning{border-left:5px solid var(--tone)}\n"
    "h1{margin:2px 0 4px;font-size:28px;color:var(--tone)}header p{margin:0;font-size:16px}\n"
    "header small,summary small{color:var(--faint);font-weight:400;font-size:13px}\n"
    "header p::first-letter{text-transform:uppercase}h4{margin:14px 0 0;font-size:14px}\n"
    "summary{cursor:pointer;font-size:16px;font-weight:600}summary small{margin-left:12px}\n"
    "summary.different small,summary.tolerated small{color:var(--tone)}\n"
    ".table{overflow-x:auto;margin-top:8px}\n"
    "table{border-collapse:collapse;min-width:100%;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 10px;text-align:left;overflow-wrap:normal}td{border-top:1px solid "
    "var(--line)}\n"
    "th{color:var(--faint);font-size:12px;font-weight:600}.n{text-align:right;white-space:nowrap}\n"
    "tr.different,tr.tolerated{background:color-mix(in srgb,var(--tone) 7%,transparent)}\n"
    "tr.different td:first-child,tr.tolerated td:first-child{box-shadow:inset 3px 0 var(--tone);"
    "font-weight:600}\n"
    "tr.ignored{color:var(--faint)}a{color:inherit;text-decoration-color:var(--same);"
    "text-underline-offset:3px}\n"
    "td[style]{width:18%;background:linear-gradient(to left,color-mix(in srgb,var(--a) "
    "28%,transparent) "
    "var(--bar),transparent 0) 0 50%/100% 70% no-repeat}\n"
    ".charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(300px,1fr));gap:10px;"
    "margin-top:6px}figure{margin:0;break-inside:avoid}\n"
    "figcaption{display:flex;flex-wrap:wrap;justify-content:center;gap:0 12px;padding-left:10%;"
    "color:var(--faint);font-size:12px}\n"
    "i{display:inline-block;width:9px;height:9px;margin-right:5px;border-radius:2px;background:var("
    "--c)}\n"
    ".a{--c:var(--a)}.b{--c:var(--b)}.same{--c:var(--same)}.off{--c:var(--off)}\n"
    "text{fill:var(--faint);font-size:10px;text-anchor:middle}.y{text-anchor:end}"
    ".name{fill:var(--ink);font-size:11px}\n"
    "path{fill:var(--c);vector-effect:non-scaling-stroke}.grid{stroke:var(--line)}"
    ".frame{fill:none;stroke:var(--same)}\n"
    "path.a{fill-opacity:.3;stroke:var(--c)}path.b{fill:none;stroke:var(--c);stroke-width:1.5}\n"
    "path.cells{stroke:none;shape-rendering:crispEdges}path.s1{fill-opacity:.35}path.s2{fill-"
    "opacity:.5}"
    "path.s3{fill-opacity:.67}path.s4{fill-opacity:.84}path.s5{fill-opacity:1}\n"
    "path.off.cells{stroke:var(--c);stroke-width:1.2;stroke-opacity:.6}\n"
    "path.diagonal{stroke:var(--same);stroke-opacity:.35}\n"
    "</style>\n";

static void append_escaped(conch_bytes *out, conch_text text) {
  for (size_t i = 0; i < text.size; i++) {
    if (strchr("&<>\"'", text.data[i])) {
      conch_bytes_printf(out, "&#%d;", text.data[i]);
    } else {
      conch_bytes_append_char(out, text.data[i]);
    }
  }
}

static void append_users_text(conch_bytes *out, conch_text text) {
  conch_bytes visible = {0};
  conch_utf8_append_visible(&visible, text);
  append_escaped(out, conch_bytes_text(&visible));
  out->failed |= visible.failed;
  conch_bytes_clear(&visible);
}

static void append_names(conch_bytes *out, const conch_comparison *comparison) {
  append_users_text(out, conch_text_of(comparison->origins[CONCH_A].name));
  conch_bytes_append_string(out, " against ");
  append_users_text(out, conch_text_of(comparison->origins[CONCH_B].name));
}

static void write_header(const conch_comparison *comparison, conch_bytes *out) {
  conch_bytes headline = {0};
  conch_append_headline(&headline, comparison);
  conch_text reasons = conch_bytes_text(&headline), verdict = conch_text_cut(&reasons, ':');
  conch_bytes_printf(out, "%s<title>%.*s: ", head, CONCH_SHOW(verdict));
  append_names(out, comparison);
  conch_bytes_printf(out, "</title>\n%s<header class=%s><small>conch compare: ", style,
                     conch_verdict_name(conch_comparison_verdict(comparison)));
  append_names(out, comparison);
  conch_bytes_printf(out, "</small><h1>%.*s</h1><p>", CONCH_SHOW(verdict));
  append_escaped(out, conch_text_trim(reasons));
  conch_bytes_append_string(out, "</p></header>\n");
  out->failed |= headline.failed;
  conch_bytes_clear(&headline);
  for (size_t i = 0; i < comparison->warning_count; i++) {
    conch_bytes_append_string(out, "<p class=warning><b>Warning:</b> ");
    append_users_text(out, conch_text_of(comparison->warnings[i]));
    conch_bytes_append_string(out, "</p>\n");
  }
}

static void write_row(const conch_sheet *sheet, const conch_sheet_row *row, const bool *used,
                      conch_bytes *out) {
  conch_bytes_printf(out, "<tr class=%s>", conch_verdict_name(row->verdict));
  for (size_t i = 0; sheet->headings[i]; i++) {
    if (!used[i]) continue;
    bool linked = row->plot && !i;
    conch_bytes_append_string(out, sheet->headings[i][0] == '>' ? "<td class=n" : "<td");
    if (row->bars[i]) conch_bytes_printf(out, " style=--bar:%d%%", (int)(100 * row->bars[i]));
    if (linked) conch_bytes_printf(out, "><a href=#plot%zu", row->plot->number);
    conch_bytes_append_char(out, '>');
    append_escaped(out, row->cells[i]);
    conch_bytes_append_string(out, linked ? "</a></td>" : "</td>");
  }
  conch_bytes_append_string(out, "</tr>\n");
}

static conch_status write_sheet(conch_sheet *sheet, bool may_fold, conch_bytes *out) {
  if (!sheet->row_count) return conch_sheet_finish(sheet);
  bool used[CONCH_MOST_SHEET_COLUMNS] = {false};
  conch_bytes_printf(out, "<details%s><summary>%s</summary><div class=table><table>\n<tr>",
                     may_fold && sheet->row_count > MOST_OPEN_ROWS ? "" : " open", sheet->title);
  for (size_t i = 0; sheet->headings[i]; i++) {
    bool numbers = sheet->headings[i][0] == '>';
    used[i] = conch_sheet_uses(sheet, i);
    if (!used[i]) continue;
    conch_bytes_printf(out, "<th%s>%s</th>", numbers ? " class=n" : "",
                       sheet->headings[i] + numbers);
  }
  conch_bytes_append_string(out, "</tr>\n");
  for (size_t i = 0; i < sheet->row_count; i++) write_row(sheet, &sheet->rows[i], used, out);
  conch_bytes_append_string(out, "</table></div></details>\n");
  return conch_sheet_finish(sheet);
}

static void summarise_all_decisions(const conch_comparison *comparison, conch_sheet *sheet) {
  conch_summarise_decisions(comparison, SIZE_MAX, sheet);
}

static conch_status write_summary(const conch_comparison *comparison, conch_bytes *out) {
  static const struct {
    void (*summarise)(const conch_comparison *, conch_sheet *);
    bool may_fold;
  } parts[] = {{conch_summarise_origins},       {conch_summarise_paths},
               {summarise_all_decisions, true}, {conch_summarise_modules, true},
               {conch_summarise_tensors},       {conch_summarise_matches},
               {conch_summarise_examples, true}};
  for (size_t i = 0; i < CONCH_COUNT_OF(parts); i++) {
    conch_sheet sheet;
    parts[i].summarise(comparison, &sheet);
    CONCH_TRY(write_sheet(&sheet, parts[i].may_fold, out));
  }
  return CONCH_OK;
}

// The remark under the name is left open.
static void begin_plot(const conch_plot *plot, conch_text name, conch_verdict verdict,
                       conch_bytes *out) {
  conch_bytes_printf(out, "<details open id=plot%zu><summary class=%s>", plot->number,
                     conch_verdict_name(verdict));
  append_users_text(out, name);
  conch_bytes_append_string(out, "<small>");
}

static void end_plot(const conch_plot *plot, const char *quantity, conch_bytes *out) {
  conch_bytes_append_string(out, "</small></summary>\n");
  conch_chart_plot(plot, quantity, out);
  conch_bytes_append_string(out, "</details>\n");
}

static void write_collection(const conch_matches *matches, conch_bytes *out) {
  begin_plot(matches->plot, matches->name, conch_matches_verdict(matches), out);
  conch_bytes_printf(out, "%s matched", conch_count_show(matches->matched).text);
  for (int side = 0; side < CONCH_SIDES; side++) {
    conch_bytes_printf(out, ", %s %s", conch_count_show(matches->unmatched[side]).text,
                       conch_unmatched_word(matches, side));
  }
  if (matches->reordered) conch_bytes_append_string(out, ", in another order");
  end_plot(matches->plot, "number per event", out);
}

static void write_tensor(const conch_tensor_findings *tensor, conch_bytes *out) {
  begin_plot(tensor->plot, tensor->name, conch_plot_verdict(tensor), out);
  conch_bytes_printf(out, "%s of %s values differ", conch_count_show(tensor->differing).text,
                     conch_count_show(tensor->compared).text);
  if (tensor->differing == 1) conch_bytes_append_char(out, 's');
  if (tensor->measured) {
    conch_bytes_printf(out, ", by up to %s", conch_largest_show(tensor).text);
  }
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!tensor->plot->alone[side]) continue;
    conch_bytes_printf(out, "; %s only in %c", conch_count_show(tensor->plot->alone[side]).text,
                       "AB"[side]);
  }
  end_plot(tensor->plot, tensor->plot->kind->unit ? tensor->plot->kind->unit : "value", out);
}

conch_status conch_render_html(const conch_comparison *comparison, conch_bytes *out) {
  write_header(comparison, out);
  CONCH_TRY(write_summary(comparison, out));
  for (int verdict = CONCH_DIFFERENT; verdict > CONCH_IGNORED; verdict--) {
    for (size_t i = 0; i < comparison->collection_count; i++) {
      const conch_matches *matches = &comparison->collections[i];
      if (matches->plot && (int)conch_matches_verdict(matches) == verdict) {
        write_collection(matches, out);
      }
    }
    for (size_t i = 0; i < comparison->tensor_count; i++) {
      const conch_tensor_findings *tensor = &comparison->tensors[i];
      if (tensor->plot && (int)conch_plot_verdict(tensor) == verdict) write_tensor(tensor, out);
    }
  }
  conch_bytes_append_string(out, "</html>\n");
  return conch_bytes_status(out);
}
