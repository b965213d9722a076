// Marks are drawn in an inner <svg> that is stretched over the frame, so their coordinates are
// integers: bins across, and bins or thousandths up.
#include "compare/chart.h"

#include <math.h>

#include "compare/words.h"

enum { WIDTH = 380, HEIGHT = 250, LEFT = 56, TOP = 10, RIGHT = 364, BOTTOM = 208 };
enum { TALLEST = 1000, SHADES = 5, TICKS = 6, LONG_LABEL = 7 };

static void draw_tick(conch_bytes *out, bool upright, double share, const char *label) {
  int x = LEFT + (int)lround(share * (RIGHT - LEFT)),
      y = BOTTOM - (int)lround(share * (BOTTOM - TOP));
  if (upright) {
    conch_bytes_printf(out, "<path class=grid d='M%d %dH%d'/><text class=y x=%d y=%d>%s</text>",
                       LEFT, y, RIGHT, LEFT - 5, y + 3, label);
  } else {
    conch_bytes_printf(out, "<path class=grid d='M%d %dV%d'/><text x=%d y=%d>%s</text>", x, TOP,
                       BOTTOM + 4, x, BOTTOM + 16, label);
  }
}

static void draw_axis(conch_bytes *out, const conch_axis *axis, bool upright) {
  double span = axis->high - axis->low, step = conch_round_step(span / TICKS);
  if (axis->whole || axis->logarithmic) step = CONCH_MAX(step, 1);
  double first = ceil(axis->low / step), largest = CONCH_MAX(fabs(axis->low), fabs(axis->high));
  int digits = CONCH_MIN((int)log10(largest / step) + 2, 17);
  // Long labels would run into each other, or out of the margin.
  bool crowded = digits > LONG_LABEL;
  for (int i = 0; i <= TICKS && (first + i) * step <= axis->high + span * 1e-9;
       i += crowded ? 3 : 1) {
    double value = (first + i) * step + 0.0;
    conch_number_text label =
        conch_rounded_show(axis->logarithmic ? pow(10, value) : value, digits);
    draw_tick(out, upright, (value - axis->low) / span, crowded && upright ? "" : label.text);
  }
}

// Counts are drawn on a scale that starts below 1, so that a lone entry shows.
static double height_of(double count, uint64_t most) {
  return count ? log10(3 * count) / log10(6 * (double)CONCH_MAX(most, 5)) : 0;
}

static void draw_count_axis(conch_bytes *out, uint64_t most) {
  static const char *const labels[] = {"1",   "10",   "100", "1k",  "10k",  "100k", "1M",
                                       "10M", "100M", "1G",  "10G", "100G", "1T"};
  for (size_t i = 0; i < CONCH_COUNT_OF(labels); i++) {
    double share = height_of(pow(10, (double)i), most);
    if (share <= 1) draw_tick(out, true, share, labels[i]);
  }
}

static void begin_chart(conch_bytes *out, const char *title) {
  conch_bytes_printf(out, "<figure><svg viewBox='0 0 %d %d' role=img aria-label='%s'>", WIDTH,
                     HEIGHT, title);
}

static void begin_marks(conch_bytes *out, int width, int height) {
  conch_bytes_printf(
      out, "<svg x=%d y=%d width=%d height=%d viewBox='0 -%d %d %d' preserveAspectRatio=none>",
      LEFT, TOP, RIGHT - LEFT, BOTTOM - TOP, height, width, height);
}

// The name of the axis across comes in two parts. The caption is left open.
static void end_marks(conch_bytes *out, const char *const across[2], const char *upright) {
  conch_bytes_printf(
      out,
      "</svg><path class=frame d='M%d %dV%dH%d'/><text class=name x=%d y=%d>%s%s</text>"
      "<text class=name transform='translate(11 %d) rotate(-90)'>%s</text></svg><figcaption>",
      LEFT, TOP, BOTTOM, RIGHT, (LEFT + RIGHT) / 2, HEIGHT - 7, across[0], across[1],
      (TOP + BOTTOM) / 2, upright);
}

static void end_chart(conch_bytes *out) {
  conch_bytes_append_string(out, "</figcaption></figure>\n");
}

static uint64_t total_of(const conch_histogram *histogram) {
  uint64_t total = 0;
  for (int i = 0; i < CONCH_BIN_PLACES; i++) total += histogram->counts[i];
  return total;
}

static uint64_t tallest_of(const conch_histogram *histogram, uint64_t least) {
  for (int i = 0; i < CONCH_MOST_BINS; i++) least = CONCH_MAX(least, histogram->counts[i]);
  return least;
}

static void draw_steps(conch_bytes *out, const char *style, const conch_histogram *histogram,
                       int bins, uint64_t most) {
  conch_bytes_printf(out, "<path class=%s d='M0 0", style);
  for (int bin = 0; bin < bins; bin++) {
    conch_bytes_printf(out, "V%ldh1",
                       -lround(TALLEST * height_of((double)histogram->counts[bin], most)));
  }
  conch_bytes_append_string(out, "V0'/>");
}

static void write_key(conch_bytes *out, const char *style, const char *name,
                      const conch_histogram *histogram) {
  static const char *const places[] = {"below", "above", "not finite"};
  conch_bytes_printf(out, "<span><i class=%s></i>%s %s", style, name,
                     conch_count_show(total_of(histogram)).text);
  const char *joint = " (";
  for (int place = CONCH_BIN_BELOW; place < CONCH_BIN_PLACES; place++) {
    if (!histogram->counts[place]) continue;
    conch_bytes_printf(out, "%s%s %s", joint, conch_count_show(histogram->counts[place]).text,
                       places[place - CONCH_BIN_BELOW]);
    joint = ", ";
  }
  conch_bytes_append_string(out, *joint == ',' ? ")</span>" : "</span>");
}

static void draw_overlay(conch_bytes *out, const conch_panel *panel, const char *quantity) {
  uint64_t most = tallest_of(&panel->values[CONCH_A], tallest_of(&panel->values[CONCH_B], 0));
  begin_chart(out, "A and B overlaid");
  draw_axis(out, &panel->axis, false);
  draw_count_axis(out, most);
  begin_marks(out, panel->axis.bins, TALLEST);
  draw_steps(out, "a", &panel->values[CONCH_A], panel->axis.bins, most);
  draw_steps(out, "b", &panel->values[CONCH_B], panel->axis.bins, most);
  end_marks(out, (const char *[]){"", quantity}, "count");
  write_key(out, "a", "A:", &panel->values[CONCH_A]);
  write_key(out, "b", "B:", &panel->values[CONCH_B]);
  end_chart(out);
}

static void draw_difference(conch_bytes *out, const conch_panel *panel, bool relative) {
  const conch_axis *axis = &panel->difference_axis;
  int zero = conch_axis_bin(axis, 0);
  conch_histogram equal = {0}, stacked = {0};
  equal.counts[zero] = panel->equal_pairs;
  if (panel->equal_pairs) {
    stacked.counts[zero] = panel->equal_pairs + panel->differences.counts[zero];
  }
  uint64_t most = tallest_of(&panel->differences, stacked.counts[zero]);
  begin_chart(out, "The difference");
  draw_axis(out, axis, false);
  draw_count_axis(out, most);
  begin_marks(out, axis->bins, TALLEST);
  draw_steps(out, "same", &stacked, axis->bins, most);
  draw_steps(out, "off", &panel->differences, axis->bins, most);
  end_marks(out, (const char *[]){relative ? "(B − A) / A" : "B − A", ""}, "count");
  write_key(out, "same", "equal:", &equal);
  write_key(out, "off", "differing:", &panel->differences);
  end_chart(out);
}

// A cell's style and shade, from 1; a shade of 0 is no mark.
typedef struct mark {
  const char *style;
  int shade;
} mark;

// Cells that follow one another in a row with the same mark become one rectangle.
static void draw_cells(conch_bytes *out, const mark *marks, int width, int height,
                       const char *style) {
  for (int shade = 1; shade <= SHADES; shade++) {
    bool begun = false;
    for (int at = 0, run; at < width * height; at += CONCH_MAX(run, 1)) {
      for (run = 0; at % width + run < width; run++) {
        if (marks[at + run].shade != shade || strcmp(marks[at + run].style, style) != 0) break;
      }
      if (!run) continue;
      if (!begun) conch_bytes_printf(out, "<path class='%s cells s%d' d='", style, shade);
      begun = true;
      conch_bytes_printf(out, "M%d %dh%dv-1h-%dz", at % width, -(at / width), run, run);
    }
    if (begun) conch_bytes_append_string(out, "'/>");
  }
}

static int shade_of(double share) {
  return CONCH_MIN(1 + (int)(share * SHADES), SHADES);
}

static void draw_scatter(conch_bytes *out, const conch_panel *panel, const char *quantity) {
  int bins = panel->axis.bins;
  mark marks[CONCH_MOST_BINS * CONCH_MOST_BINS] = {0};
  uint64_t most = 2;
  for (int i = 0; i < bins * bins; i++) most = CONCH_MAX(most, (uint64_t)panel->cells[i].pairs);
  for (int i = 0; i < bins * bins; i++) {
    struct conch_cell cell = panel->cells[i];
    if (!cell.pairs) continue;
    marks[i] = (mark){cell.differs ? "off" : "same",
                      shade_of(log((double)cell.pairs) / log((double)most))};
  }
  begin_chart(out, "B against A");
  draw_axis(out, &panel->axis, false);
  draw_axis(out, &panel->axis, true);
  begin_marks(out, bins, bins);
  conch_bytes_printf(out, "<path class=diagonal d='M0 0L%d -%d'/>", bins, bins);
  draw_cells(out, marks, bins, bins, "same");
  draw_cells(out, marks, bins, bins, "off");
  end_marks(out, (const char *[]){"A: ", quantity}, "B");
  conch_bytes_append_string(out,
                            "<span><i class=same></i>all equal</span>"
                            "<span><i class=off></i>some differ</span>");
  end_chart(out);
}

static double mean_of(const struct conch_mean *tower) {
  return tower->count ? tower->sum / (double)tower->count : 0;
}

static void draw_depth(conch_bytes *out, const conch_depth_map *map, int depth) {
  enum { TOWERS = CONCH_MAP_SECTORS * CONCH_MAP_RINGS };
  mark marks[TOWERS] = {0};
  double largest = 0;
  for (int i = 0; i < TOWERS; i++) largest = CONCH_MAX(largest, fabs(mean_of(&map->towers[i])));
  for (int i = 0; i < TOWERS; i++) {
    double mean = mean_of(&map->towers[i]);
    if (map->towers[i].count) marks[i] = (mark){"same", 1};
    if (mean && isfinite(mean)) {
      marks[i] = (mark){mean > 0 ? "off" : "a", shade_of(fabs(mean) / largest)};
    }
  }
  begin_chart(out, "The mean ratio in each tower");
  draw_axis(out, &(conch_axis){-CONCH_HCAL_RINGS - 0.5, CONCH_HCAL_RINGS + 0.5}, false);
  draw_axis(out, &(conch_axis){0.5, CONCH_MAP_SECTORS + 0.5}, true);
  begin_marks(out, CONCH_MAP_RINGS, CONCH_MAP_SECTORS);
  for (const char *const *style = (const char *const[]){"same", "a", "off", NULL}; *style;
       style++) {
    draw_cells(out, marks, CONCH_MAP_RINGS, CONCH_MAP_SECTORS, *style);
  }
  end_marks(out, (const char *[]){"ieta", ""}, "iphi");
  conch_bytes_printf(out, "<span><b>depth %d</b></span><span><i class=same></i>0</span>", depth);
  if (largest) {
    conch_bytes_printf(out,
                       "<span><i class=a></i>lower</span><span><i class=off></i>higher</span>"
                       "<span>by up to %s</span>",
                       conch_rounded_show(largest, 3).text);
  }
  end_chart(out);
}

static void draw_panel(conch_bytes *out, const conch_plot *plot, int part, int column,
                       const char *quantity) {
  static const char *const parts[] = {"Barrel", "Endcap", "Ids of no channel"};
  const conch_panel *panel = plot->panels[part][column];
  if (plot->part_of || plot->kind->columns) {
    conch_bytes_printf(out, "<h4>%s", plot->part_of ? parts[part] : "");
    if (plot->kind->columns) {
      conch_bytes_printf(out, "%s%s %d", plot->part_of ? ", " : "", plot->kind->column_name,
                         column);
    }
    conch_bytes_append_string(out, "</h4>");
  }
  conch_bytes_append_string(out, "<div class=charts>\n");
  draw_overlay(out, panel, quantity);
  draw_difference(out, panel, plot->kind->relative);
  draw_scatter(out, panel, quantity);
  conch_bytes_append_string(out, "</div>\n");
}

void conch_chart_plot(const conch_plot *plot, const char *quantity, conch_bytes *out) {
  for (int part = 0; part < CONCH_PARTS; part++) {
    for (int column = 0; column < CONCH_MOST_COLUMNS; column++) {
      if (plot->panels[part][column]) draw_panel(out, plot, part, column, quantity);
    }
  }
  bool begun = false;
  for (int depth = 0; depth < CONCH_HCAL_DEPTHS; depth++) {
    if (!plot->depths[depth]) continue;
    if (!begun) {
      conch_bytes_append_string(
          out, "<h4>Mean of (B − A) / A, where B is above 0.1 GeV</h4><div class=charts>");
    }
    begun = true;
    draw_depth(out, plot->depths[depth], depth + 1);
  }
  if (begun) conch_bytes_append_string(out, "</div>\n");
}
