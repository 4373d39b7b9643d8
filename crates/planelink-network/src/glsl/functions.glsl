// What a network's shaders call. A shader gets only the lines whose first name it uses.
int floor_quotient(int a, int b) { return a >= 0 ? int(uint(a) / uint(b)) : -1 - int(uint(-1 - a) / uint(b)); }
int to_int(float a) { return int(clamp(a, -1e9, 1e9)); }
int to_int(bool a) { return int(a); }
float low(uint pair) { return unpackHalf2x16(pair).x; }
float high(uint pair) { return unpackHalf2x16(pair).y; }
// A GPU's division can fall just short of a whole quotient.
float whole_quotient(float a, float b) { return sign(a * b) * floor((abs(a) + 0.5) / abs(b)); }
float modulo(float a, float b) { float rest = isinf(b) && !isinf(a) ? a : a - b * round(a / b); return rest * b < 0.0 ? rest + b : rest; }
float power(float a, float b) { return b == 0.0 ? 1.0 : a == 0.0 && b > 0.0 ? 0.0 : pow(abs(a), b) * (a < 0.0 && mod(b, 2.0) == 1.0 ? -1.0 : 1.0); }
// Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
float erf(float a) { float t = 1.0 / (1.0 + 0.3275911 * abs(a)); return sign(a) * (1.0 - t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-a * a)); }
float finite(float a) { return isnan(a) ? 0.0 : clamp(a, -65504.0, 65504.0); }
// Linear light up to the largest half goes to 0 to 1, with white near the middle: a logarithm, and then a shoulder.
float compressed(float light, float space) { [[dont_flatten]] if (space != 1.0) return light; float u = log2(1.0 + 32.0 * abs(light)) / 21.0; return sign(light) * 1.4 * u / (u + 0.4); }
float expanded(float code, float space) { [[dont_flatten]] if (space != 1.0) return code; float e = min(abs(code), 0.9999); return sign(code) * (exp2(21.0 * 0.4 * e / (1.4 - e)) - 1.0) / 32.0; }
