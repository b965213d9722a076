#include "compare/summary.h"

#include "compare/origin.h"
#include "compare/words.h"

enum { LONGEST_REPEATED = 40 };

void conch_summarise_origins(const conch_comparison *comparison, conch_sheet *sheet) {
  static const char *const headings[] = {"", "A", "B", NULL};
  const conch_result_origin *origins = comparison->origins;
  *sheet = (conch_sheet){.title = "What made each side", .headings = headings};
  conch_sheet_add_row(sheet, CONCH_IDENTICAL);
  conch_sheet_printf(sheet, "file");
  conch_sheet_text(sheet, conch_text_of(origins[CONCH_A].name));
  conch_sheet_text(sheet, conch_text_of(origins[CONCH_B].name));
  for (int side = 0; side < CONCH_SIDES; side++) {
    for (size_t i = 0; i < origins[side].fact_count; i++) {
      conch_text key = origins[side].facts[i].key, a = conch_origin_fact(&origins[CONCH_A], key),
                 b = conch_origin_fact(&origins[CONCH_B], key);
      if (side == CONCH_B && a.size) continue;
      conch_sheet_add_row(sheet, conch_text_equal(a, b) ? CONCH_IDENTICAL : CONCH_TOLERATED);
      conch_sheet_text(sheet, key);
      conch_sheet_text(sheet, a.size ? a : CONCH_TEXT("-"));
      if (b.size > LONGEST_REPEATED && conch_text_equal(a, b)) b = CONCH_TEXT("(the same)");
      conch_sheet_text(sheet, b.size ? b : CONCH_TEXT("-"));
    }
  }
}

static void link_row(conch_sheet *sheet, const struct conch_plot *plot) {
  if (!sheet->cell.failed) sheet->rows[sheet->row_count - 1].plot = plot;
}

static void add_matches(const conch_matches *matches, conch_sheet *sheet) {
  static const char *const ways[] = {
      "position", "run, lumi, number", "id", "code", "module, column, row", "shared hits", "z",
      "x, y, z"};
  conch_sheet_add_row(sheet, conch_matches_verdict(matches));
  link_row(sheet, matches->plot);
  conch_sheet_text(sheet, conch_matches_label(matches));
  conch_sheet_printf(sheet, "%s", ways[matches->by]);
  conch_sheet_printf(sheet, "%s", conch_count_show(matches->matched).text);
  for (int side = 0; side < CONCH_SIDES; side++) {
    int64_t count = matches->unmatched[side];
    conch_sheet_printf(sheet, "%s%s%s", conch_count_show(count).text, count ? " " : "",
                       count ? conch_unmatched_word(matches, side) : "");
  }
  if (!matches->reordered) return;
  conch_bytes_append_string(&sheet->cell, "differs");
  if (matches->name.size) {
    conch_bytes_printf(&sheet->cell, " in %s %s", conch_count_show(matches->reordered).text,
                       matches->reordered == 1 ? "entry" : "entries");
  }
  conch_sheet_printf(sheet, "%s", matches->order_counts ? "" : " (not counted)");
}

void conch_summarise_matches(const conch_comparison *comparison, conch_sheet *sheet) {
  static const char *const headings[] = {"",           "Matched by", ">Matched", ">Only in A",
                                         ">Only in B", "Order",      NULL};
  *sheet = (conch_sheet){.title = "Matching", .headings = headings};
  add_matches(&comparison->entries, sheet);
  for (int different = true; different >= 0; different--) {
    for (size_t i = 0; i < comparison->collection_count; i++) {
      const conch_matches *matches = &comparison->collections[i];
      if ((conch_matches_verdict(matches) == CONCH_DIFFERENT) == different) {
        add_matches(matches, sheet);
      }
    }
  }
}

static void add_types(const conch_tensor_findings *tensor, conch_sheet *sheet) {
  conch_dtype a = tensor->types[CONCH_A], b = tensor->types[CONCH_B];
  if (a && b && a != b) conch_bytes_printf(&sheet->cell, "%s, ", conch_dtype_name(a));
  conch_sheet_printf(sheet, "%s", conch_dtype_name(b ? b : a));
}

static void add_remark(conch_bytes *out, const char *count, const char *remark) {
  conch_bytes_printf(out, "%s%s%s", out->size ? "; " : "", count, remark);
}

static void add_result(const conch_tensor_findings *tensor, conch_sheet *sheet) {
  conch_bytes *out = &sheet->cell;
  conch_verdict verdict = conch_tensor_verdict(tensor);
  if (verdict == CONCH_TOLERATED) add_remark(out, "", "within tolerance");
  if (verdict != CONCH_DIFFERENT) {
    conch_sheet_printf(sheet, "%s", out->size ? "" : conch_verdict_name(verdict));
    return;
  }
  if (!conch_tensor_on_both_sides(tensor)) {
    add_remark(out, "only in ", tensor->types[CONCH_A] ? "A" : "B");
  } else if (tensor->types[CONCH_A] != tensor->types[CONCH_B]) {
    add_remark(out, "", "types differ");
  }
  if (tensor->beyond && tensor->tolerance.given) {
    add_remark(out, conch_count_show(tensor->beyond).text, " beyond tolerance");
  } else if (tensor->beyond) {
    add_remark(out, "", "different");
  }
  if (tensor->not_finite) add_remark(out, conch_count_show(tensor->not_finite).text, " not finite");
  if (tensor->misshapen) {
    add_remark(out, conch_count_show(tensor->misshapen).text,
               tensor->misshapen == 1 ? " entry of another shape" : " entries of another shape");
  }
  conch_sheet_end_cell(sheet);
}

static void add_tolerance(const conch_tolerance *tolerance, conch_sheet *sheet) {
  conch_bytes *out = &sheet->cell;
  if (tolerance->absolute) {
    add_remark(out, "atol ", conch_rounded_show(tolerance->absolute, 6).text);
  }
  if (tolerance->relative) {
    add_remark(out, "rtol ", conch_rounded_show(tolerance->relative, 6).text);
  }
  if (tolerance->given && (tolerance->ulp >= 0 || !out->size)) {
    add_remark(out, "ulp ", conch_count_show(CONCH_MAX(tolerance->ulp, 0)).text);
  }
  conch_sheet_end_cell(sheet);
}

void conch_summarise_tensors(const conch_comparison *comparison, conch_sheet *sheet) {
  static const char *const headings[] = {"Tensor",   "Type",     ">Values",   ">Differ", ">Max abs",
                                         ">Max rel", ">Max ulp", "Tolerance", "Result",  NULL};
  *sheet = (conch_sheet){.title = "Tensors", .headings = headings};
  for (size_t i = 0; i < comparison->tensor_count; i++) {
    const conch_tensor_findings *tensor = &comparison->tensors[i];
    bool compared = conch_tensor_on_both_sides(tensor) && !tensor->ignored,
         sized = tensor->measured;
    conch_sheet_add_row(sheet, conch_tensor_verdict(tensor));
    link_row(sheet, tensor->plot);
    conch_sheet_text(sheet, tensor->name);
    add_types(tensor, sheet);
    conch_sheet_printf(sheet, "%s", compared ? conch_count_show(tensor->compared).text : "");
    conch_sheet_printf(sheet, "%s", compared ? conch_count_show(tensor->differing).text : "");
    conch_sheet_printf(sheet, "%s", sized ? conch_largest_show(tensor).text : "");
    conch_sheet_printf(sheet, "%s",
                       sized ? conch_rounded_show(tensor->largest_relative, 3).text : "");
    conch_sheet_printf(sheet, "%s", sized ? conch_count_show(tensor->largest_ulp).text : "");
    add_tolerance(&tensor->tolerance, sheet);
    add_result(tensor, sheet);
  }
}

static void begin_example(conch_text name, const conch_example *example, conch_sheet *sheet) {
  conch_sheet_add_row(sheet, CONCH_IDENTICAL);
  conch_sheet_text(sheet, name);
  conch_append_place(&sheet->cell, &example->place);
  conch_sheet_end_cell(sheet);
}

static void add_unmatched(const conch_matches *matches, conch_sheet *sheet) {
  for (int side = 0; side < CONCH_SIDES; side++) {
    for (size_t i = 0; i < matches->first_unmatched[side].count; i++) {
      begin_example(conch_matches_label(matches), &matches->first_unmatched[side].items[i], sheet);
      conch_sheet_printf(sheet, "%s", side == CONCH_A ? "present" : "-");
      conch_sheet_printf(sheet, "%s", conch_unmatched_word(matches, side));
    }
  }
}

void conch_summarise_examples(const conch_comparison *comparison, conch_sheet *sheet) {
  static const char *const headings[] = {"", "Where", ">A", ">B", ">Bits of A", ">Bits of B", NULL};
  *sheet = (conch_sheet){.title = "First differences", .headings = headings};
  for (size_t i = 0; i < comparison->tensor_count; i++) {
    const conch_tensor_findings *tensor = &comparison->tensors[i];
    for (size_t j = 0; j < tensor->first.count; j++) {
      const conch_example *example = &tensor->first.items[j];
      begin_example(tensor->name, example, sheet);
      for (int side = 0; side < CONCH_SIDES; side++) conch_sheet_text(sheet, example->values[side]);
      for (int side = 0; side < CONCH_SIDES; side++) {
        conch_sheet_text(sheet, conch_text_of(example->bits[side]));
      }
    }
  }
  add_unmatched(&comparison->entries, sheet);
  for (size_t i = 0; i < comparison->collection_count; i++) {
    add_unmatched(&comparison->collections[i], sheet);
  }
}
