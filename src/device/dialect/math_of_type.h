// math.h for the one type REAL_, whose elements have WIDTH_ bits. Nothing branches.
#define OF_(name) CONCH_PASTE(name##_, REAL_)
#define IF_ OF_(select)
#define ABS_ OF_(abs)
#define BITS_ OF_(bits_of)
#define FROM_BITS_ OF_(from_bits)
#define ALL_(x) OF_(splat)(K_(x))

#if WIDTH_ == 32
#define K_(x) ((f32)(x))
#define WORD_(x) ((u32)(x))
#define BY_WIDTH_(narrow, wide) K_(narrow)
#define FRACTION_BITS_ 23
#define BIAS_ 127
#else
#define K_(x) ((f64)(x))
#define WORD_(x) ((u64)(x))
#define BY_WIDTH_(narrow, wide) K_(wide)
#define FRACTION_BITS_ 52
#define BIAS_ 1023
#endif

#define SIGN_BIT_ (WORD_(1) << (WIDTH_ - 1))
#define INFINITE_ ALL_(CONCH_PASTE(INFINITY_F, WIDTH_))
#define NOT_A_NUMBER_ ALL_(CONCH_PASTE(NAN_F, WIDTH_))
#define WHOLE_FROM_ BY_WIDTH_(0x1p23, 0x1p52)  // numbers this large have no fraction
// A constant's high part is short, so that its product with a small integer is exact.
#define LN2_HIGH_ BY_WIDTH_(0x1.62e4p-1, 0x1.62e42feep-1)
#define LN2_LOW_ BY_WIDTH_(0x1.7f7d1cp-20, 0x1.a39ef35793c76p-33)

FUNCTION REAL_ OF_(with_sign)(REAL_ x, REAL_ sign) {
  return FROM_BITS_((BITS_(x) & ~SIGN_BIT_) | (BITS_(sign) & SIGN_BIT_));
}

// The nearest integer, for a magnitude below WHOLE_FROM_ / 2.
FUNCTION REAL_ OF_(nearest_small)(REAL_ x) {
  return (x + K_(1.5) * WHOLE_FROM_) - K_(1.5) * WHOLE_FROM_;
}

FUNCTION REAL_ OF_(floor)(REAL_ x) {
  REAL_ size = ABS_(x);
  REAL_ nearest = IF_(size < WHOLE_FROM_, (size + WHOLE_FROM_) - WHOLE_FROM_, size);
  nearest = OF_(with_sign)(nearest, x);
  return IF_(nearest > x, nearest - K_(1), nearest);
}

FUNCTION REAL_ OF_(round)(REAL_ x) {
  REAL_ size = ABS_(x), below = OF_(floor)(size);
  return OF_(with_sign)(IF_(size - below >= K_(0.5), below + K_(1), below), x);
}

// For an integer k in the range of exponents. The sum leaves the biased one in the lowest bits.
FUNCTION REAL_ OF_(power_of_two)(REAL_ k) {
  return FROM_BITS_(BITS_(k + (WHOLE_FROM_ + BIAS_)) << FRACTION_BITS_);
}

// (e^r - 1 - r) / r^2 by Taylor's series, far enough for a float. The terms are paired (Estrin's
// scheme) so that a lone value does not wait for each in turn.
FUNCTION REAL_ OF_(exp_series)(REAL_ r) {
  REAL_ r2 = r * r;
  REAL_ from2 = (K_(1. / 2) + r * K_(1. / 6)) + r2 * (K_(1. / 24) + r * K_(1. / 120));
  REAL_ from6 = K_(1. / 720) + r * K_(1. / 5040);
#if WIDTH_ == 64
  from6 = from6 + r2 * (1. / 40320 + r * (1. / 362880));
#endif
  return from2 + r2 * r2 * from6;
}

// e^(x + tail) / 2^halvings. With x = k ln 2 + r and |r| <= (ln 2) / 2, e^x is 2^k e^r.
FUNCTION REAL_ OF_(exp_in_full)(REAL_ x, REAL_ tail, i32 halvings) {
  x = OF_(min)(ALL_(BY_WIDTH_(90, 711)), OF_(max)(ALL_(BY_WIDTH_(-104, -746)), x));
  REAL_ k = OF_(nearest_small)(x * K_(0x1.71547652b82fep0));
  REAL_ high = x - k * LN2_HIGH_, low = k * LN2_LOW_ - tail;
  REAL_ r = high - low, r2 = r * r, series = OF_(exp_series)(r);
#if WIDTH_ == 64
  REAL_ r4 = r2 * r2;
  series = series + r4 * r4 *
                        ((1. / 3628800 + r * (1. / 39916800)) +
                         r2 * (1. / 479001600 + r * (1. / 6227020800)));
#endif
  // In two steps, since 2^k itself may be out of range when the result is not.
  REAL_ half_k = OF_(nearest_small)(k * K_(0.5));
  return (K_(1) + (high + (r2 * series - low))) * OF_(power_of_two)(half_k) *
         OF_(power_of_two)(k - half_k - K_(halvings));
}

FUNCTION REAL_ OF_(exp)(REAL_ x) {
  return OF_(exp_in_full)(x, ALL_(0), 0);
}

// The f and k of a positive x = 2^k (1 + f), with 1 + f between the square roots of 1/2 and 2.
FUNCTION REAL_ OF_(log_reduce)(REAL_ x, REAL_ *out_k) {
  REAL_ raised = IF_(x < BY_WIDTH_(0x1p-126, 0x1p-1022), ALL_(64), ALL_(0));  // for a denormal
  REAL_ root_half = ALL_(0x1.6a09e667f3bcdp-1);
  x = FROM_BITS_(BITS_(x * OF_(power_of_two)(raised)) + (BITS_(ALL_(1)) - BITS_(root_half)));
  *out_k = FROM_BITS_(BITS_(x) >> FRACTION_BITS_ | BITS_(ALL_(WHOLE_FROM_))) -
           (WHOLE_FROM_ + BIAS_) - raised;
  return FROM_BITS_((BITS_(x) & ((WORD_(1) << FRACTION_BITS_) - 1)) + BITS_(root_half)) - K_(1);
}

// With s = f / (2 + f), log(1 + f) = 2 atanh(s) = 2 s + s (2 s^2 / 3 + 2 s^4 / 5 + ...). This is
// the sum in brackets.
FUNCTION REAL_ OF_(log_series)(REAL_ s) {
  REAL_ z = s * s, z2 = z * z, z4 = z2 * z2;
  REAL_ from3 = (K_(2. / 3) + z * K_(2. / 5)) + z2 * (K_(2. / 7) + z * K_(2. / 9));
#if WIDTH_ == 32
  return z * (from3 + z4 * K_(2. / 11));
#else
  REAL_ from11 = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
  REAL_ from19 = (2. / 19 + z * (2. / 21)) + z2 * (2. / 23);
  return z * ((from3 + z4 * from11) + z4 * z4 * from19);
#endif
}

// log(2^k (1 + f)) + tail. It takes 2 s as f - f^2 / 2 + s f^2 / 2, whose first term is exact.
FUNCTION REAL_ OF_(log_of_reduced)(REAL_ f, REAL_ k, REAL_ tail) {
  REAL_ s = f / (K_(2) + f), half_square = K_(0.5) * f * f;
  REAL_ small = s * (half_square + OF_(log_series)(s)) + (k * LN2_LOW_ + tail);
  return k * LN2_HIGH_ + (f - (half_square - small));
}

// `usual` for a positive, finite x; otherwise its logarithm.
FUNCTION REAL_ OF_(log_or_limit)(REAL_ x, REAL_ usual) {
  REAL_ limit = IF_(x == K_(0), -INFINITE_, IF_(x < K_(0), NOT_A_NUMBER_, x));
  return IF_((x > K_(0)) & (x < INFINITE_), usual, limit);
}

FUNCTION REAL_ OF_(log)(REAL_ x) {
  REAL_ k, f = OF_(log_reduce)(x, &k);
  return OF_(log_or_limit)(x, OF_(log_of_reduced)(f, k, ALL_(0)));
}

// The leading half of the digits, so that the product of two is exact.
FUNCTION REAL_ OF_(leading_half)(REAL_ x) {
  return FROM_BITS_(BITS_(x) >> (FRACTION_BITS_ / 2 + 1) << (FRACTION_BITS_ / 2 + 1));
}

// What rounding took from `product`, which is a * b (Dekker).
FUNCTION REAL_ OF_(product_error)(REAL_ a, REAL_ b, REAL_ product) {
  REAL_ a1 = OF_(leading_half)(a), a2 = a - a1, b1 = OF_(leading_half)(b), b2 = b - b1;
  return (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2;
}

// The logarithm as the result plus `out_tail`, to about six bits more than one number holds.
FUNCTION REAL_ OF_(log_with_tail)(REAL_ x, REAL_ *out_tail) {
  REAL_ k, f = OF_(log_reduce)(x, &k);
  REAL_ divisor = K_(2) + f, divisor_tail = f - (divisor - K_(2));
  REAL_ s = f / divisor, back = s * divisor;
  REAL_ s_tail = (((f - back) - OF_(product_error)(s, divisor, back)) - s * divisor_tail) / divisor;
  REAL_ whole = k * LN2_HIGH_, large = whole + K_(2) * s;
  REAL_ small = (K_(2) * s - (large - whole)) +
                ((K_(2) * s_tail * (K_(1) + s * s) + k * LN2_LOW_) + s * OF_(log_series)(s));
  REAL_ sum = large + small;
  *out_tail = small - (sum - large);
  return sum;
}

FUNCTION REAL_ OF_(log10)(REAL_ x) {
  REAL_ tail, natural = OF_(log_with_tail)(x, &tail);
  REAL_ factor = ALL_(0x1.bcb7b1526e50ep-2), product = natural * factor;
  tail = tail * factor + natural * BY_WIDTH_(-0x1.5b235ep-27, 0x1.95355baaafad3p-57);
  return OF_(log_or_limit)(x, product + (OF_(product_error)(natural, factor, product) + tail));
}

FUNCTION REAL_ OF_(pow)(REAL_ x, REAL_ y) {
  REAL_ tail, natural = OF_(log_or_limit)(x, OF_(log_with_tail)(x, &tail));
  REAL_ product = y * natural;
  tail = IF_(ABS_(product) < K_(1000), OF_(product_error)(y, natural, product) + y * tail, ALL_(0));
  return IF_((y == K_(0)) | (x == K_(1)), ALL_(1), OF_(exp_in_full)(product, tail, 0));
}

FUNCTION REAL_ OF_(cosh)(REAL_ x) {
  REAL_ rising = OF_(exp_in_full)(ABS_(x), ALL_(0), 1);
  return rising + K_(0.25) / rising;
}

// (sinh x - x) / x^3 for z = x^2, or (x - sin x) / x^3 for z = -x^2, up to |x| = 1.
FUNCTION REAL_ OF_(odd_series)(REAL_ z) {
  REAL_ sum = ALL_(1. / 39916800);
#if WIDTH_ == 64
  sum = sum + z * (1. / 6227020800 + z * (1. / 1307674368000 + z * (1. / 355687428096000)));
#endif
  return K_(1. / 6) + z * (K_(1. / 120) + z * (K_(1. / 5040) + z * (K_(1. / 362880) + z * sum)));
}

FUNCTION REAL_ OF_(sinh)(REAL_ x) {
  REAL_ size = ABS_(x), z = x * x, rising = OF_(exp_in_full)(size, ALL_(0), 1);
  REAL_ near_zero = size + size * z * OF_(odd_series)(z);  // where the difference would cancel
  return OF_(with_sign)(IF_(size < K_(1), near_zero, rising - K_(0.25) / rising), x);
}

// log(1 + u) with u = |x| + x^2 / (1 + sqrt(1 + x^2)), or log(2 |x|) where x^2 could overflow.
FUNCTION REAL_ OF_(asinh)(REAL_ x) {
  REAL_ size = ABS_(x), z = x * x, u = size + z / (K_(1) + OF_(sqrt)(K_(1) + z)), sum = K_(1) + u;
  REAL_ tail = IF_(size < K_(0x1p30), (u - (sum - K_(1))) / sum, ALL_(0));
  REAL_ k, f = OF_(log_reduce)(IF_(size < K_(0x1p30), sum, size), &k);
  REAL_ result = OF_(log_of_reduced)(f, IF_(size < K_(0x1p30), k, k + K_(1)), tail);
  return OF_(with_sign)(IF_(size < INFINITE_, result, size), x);
}

// sin(x + quarters * pi / 2). With x = k pi / 2 + r, it is the sine or the cosine of r.
FUNCTION REAL_ OF_(sin_turned)(REAL_ x, u32 quarters) {
  REAL_ shifted = x * K_(0x1.45f306dc9c883p-1) + K_(1.5) * WHOLE_FROM_;  // k is in the lowest bits
  REAL_ k = shifted - K_(1.5) * WHOLE_FROM_;
  REAL_ exact = x - k * BY_WIDTH_(0x1.922p0, 0x1.921fb544p0);
  REAL_ second = k * BY_WIDTH_(-0x1.2aep-18, 0x1.0b4611a6p-34), high = exact - second;
  REAL_ low = (((exact - high) - second) - k * BY_WIDTH_(-0x1.deap-31, 0x1.3198a2ep-69));
  REAL_ last = k * BY_WIDTH_(0x1.184698p-44, 0x1.b839a252049c1p-104);
  REAL_ r = (high + low) - last, tail = ((high - r) + low) - last, z = r * r;

  REAL_ sine = r + (tail - r * z * OF_(odd_series)(-z));
  REAL_ series = ALL_(1. / 3628800);
#if WIDTH_ == 64
  series = series - z * (1. / 479001600 - z * (1. / 87178291200 - z * (1. / 20922789888000)));
#endif
  series = K_(1. / 24) - z * (K_(1. / 720) - z * (K_(1. / 40320) - z * series));
  REAL_ cosine = K_(1) - (K_(0.5) * z - (z * z * series - r * tail));

  REAL_ result = IF_(((BITS_(shifted) + quarters) & 1) == 0, sine, cosine);
  result = FROM_BITS_(BITS_(result) ^ (BITS_(shifted) + quarters) >> 1 << (WIDTH_ - 1));
  return IF_(ABS_(x) <= BY_WIDTH_(6400, 1600000), result, NOT_A_NUMBER_);
}

FUNCTION REAL_ OF_(sin)(REAL_ x) {
  return IF_(x == K_(0), x, OF_(sin_turned)(x, 0));
}

FUNCTION REAL_ OF_(cos)(REAL_ x) {
  return OF_(sin_turned)(x, 1);
}

// (atan(t) - t) / t^3 for z = t^2 and |t| <= tan(pi / 8), interpolated at Chebyshev's nodes.
FUNCTION REAL_ OF_(atan_series)(REAL_ z) {
  REAL_ z2 = z * z;
#if WIDTH_ == 32
  REAL_ rest = (0x1.99972ep-3f - z * 0x1.241fe6p-3f) + z2 * (0x1.b8099p-4f - z * 0x1.082f6cp-4f);
  return z * rest - 0x1.555554p-2f;
#else
  REAL_ z4 = z2 * z2;
  REAL_ from1 = (0x1.999999999933dp-3 - z * 0x1.24924924355d5p-3) +
                z2 * (0x1.c71c7184c32bfp-4 - z * 0x1.745d0b153ffadp-4);
  REAL_ from5 = (0x1.3b126143b5cbcp-4 - z * 0x1.10fa5ee9ab25cp-4) +
                z2 * (0x1.dfe49b2919c4ep-5 - z * 0x1.a090d1950d2b4p-5);
  REAL_ from9 = 0x1.41495cefb6c73p-5 - z * 0x1.39f38ad451ea7p-6;
  return z * (from1 + z4 * (from5 + z4 * from9)) - 0x1.5555555555555p-2;
#endif
}

// The angle is a whole count of pi / 4, plus or minus atan(t) for a small t.
FUNCTION REAL_ OF_(atan2)(REAL_ y, REAL_ x) {
  REAL_ height = ABS_(y), width = ABS_(x);
  REAL_ less = IF_(height > width, width, height), more = IF_(height > width, height, width);
  // Equal sides may be 0 or infinite, and large ones would overflow in their sum.
  REAL_ scale = IF_((more > K_(0x1p100)) & (less > K_(1)), ALL_(0.25), ALL_(1));
  REAL_ diagonal = IF_(more == K_(0), ALL_(0), ALL_(1));
  less = IF_(height == width, diagonal, less * scale);
  more = IF_(height == width, ALL_(1), more * scale);

  REAL_ count = IF_(less > K_(0.4142135623730950) * more, ALL_(1), ALL_(0));
  REAL_ t = IF_(count == K_(1), less - more, less) / (more + count * less), z = t * t;
  REAL_ angle = t + t * z * OF_(atan_series)(z);
  count = IF_(height > width, K_(2) - count, count);
  angle = IF_(height > width, -angle, angle);
  count = IF_((BITS_(x) & SIGN_BIT_) != 0, K_(4) - count, count);
  angle = FROM_BITS_(BITS_(angle) ^ (BITS_(x) & SIGN_BIT_));
  angle = angle + count * BY_WIDTH_(0x1.5110b4p-23, 0x1.1a62633145c07p-55);
  return OF_(with_sign)(count * BY_WIDTH_(0x1.921fbp-1, 0x1.921fb54442d18p-1) + angle, y);
}

#undef REAL_
#undef WIDTH_
#undef K_
#undef WORD_
#undef BY_WIDTH_
#undef FRACTION_BITS_
#undef BIAS_
