// Draws a plot as HTML figures with inline SVG, whose colours are the page's classes.
#pragma once

#include "base/bytes.h"
#include "compare/plot.h"

// `quantity` is what the values' axes are called, and is HTML already.
void conch_chart_plot(const conch_plot *plot, const char *quantity, conch_bytes *out);
