// A temporal upscaler. Each frame's samples fall on other spots, and a history at full size gathers them.
// also generate: linear amd
#ifndef PORTABLE_H
#include "portable.h"
#endif

// As src/temporal.rs passes it.
struct Frame {
    pl_u32 input_room, output_room;  // The texels that the scratch has room for.
    float jitter_x, jitter_y;        // Where each sample lies from its texel's centre.
    pl_u32 count;                    // The frames that the history has seen.
    float history_gain, sharpness, alpha;
    pl_u32 has_exposure;
};

// What the nine samples around an input texel say. Colours are halves.
struct ALIGNED(16) Survey {
    pl_u32 range[3];  // For each channel, the lowest and the highest.
    float nearness;
    pl_u32 own[2];
    float motion_x, motion_y;
};

// What is the same for all of a frame's pixels. It lies before the frame's surveys.
struct ALIGNED(16) Sizes {
    float input_x, input_y;    // The input's texels to an output pixel.
    float output_x, output_y;  // The other way round.
    int width, height;
    float white;  // The brightness that the display shows as 1.
    int unused;
};

// A pixel of the history: its colour, and the weight behind that, as halves.
struct ALIGNED(8) Kept {
    pl_u32 first, second;
};

// A place in the scratch is a pointer in a kernel, and an index in a shader. Sizes take the place of one survey.
#ifdef VULKAN
#define Surveys uint
#define History uint
#ifdef SHADER_survey
layout(binding = 0) restrict buffer AllSurveys { uvec4 all_surveys[]; };
uvec2 all_history[1];
#else
layout(binding = 0) readonly restrict buffer AllSurveys { uvec4 all_surveys[]; };
layout(binding = 1) restrict buffer AllHistory { uvec2 all_history[]; };
#endif

Survey survey_at(Surveys place) {
    uvec4 a = all_surveys[2u * place], b = all_surveys[2u * place + 1u];
    return Survey(uint[](a.x, a.y, a.z), float_of(a.w), uint[](b.x, b.y), float_of(b.z), float_of(b.w));
}
Sizes sizes_at(Surveys place) {
    vec4 a = uintBitsToFloat(all_surveys[2u * place]);
    uvec4 b = all_surveys[2u * place + 1u];
    return Sizes(a.x, a.y, a.z, a.w, int(b.x), int(b.y), float_of(b.z), 0);
}
#ifdef SHADER_survey
void put_survey(Surveys place, Survey s) {
    all_surveys[2u * place] = uvec4(s.range[0], s.range[1], s.range[2], floatBitsToUint(s.nearness));
    all_surveys[2u * place + 1u] = uvec4(s.own[0], s.own[1], floatBitsToUint(vec2(s.motion_x, s.motion_y)));
}
void put_sizes(Surveys place, Sizes s) {
    all_surveys[2u * place] = floatBitsToUint(vec4(s.input_x, s.input_y, s.output_x, s.output_y));
    all_surveys[2u * place + 1u] = uvec4(s.width, s.height, floatBitsToUint(s.white), 0);
}
#else
#define put_survey(place, survey)
#define put_sizes(place, sizes)
#endif
Kept history_at(History place) {
    uvec2 both = all_history[place];
    return Kept(both.x, both.y);
}
void put_history(History place, Kept kept) { all_history[place] = uvec2(kept.first, kept.second); }
#else
typedef Survey* Surveys;
typedef Kept* History;
static_assert(sizeof(Sizes) == sizeof(Survey), "it takes the place of one");
PL_FUNCTION Survey survey_at(Surveys place) { return *place; }
PL_FUNCTION Sizes sizes_at(Surveys place) { return *(const Sizes*)place; }
PL_FUNCTION void put_survey(Surveys place, Survey survey) { *place = survey; }
PL_FUNCTION void put_sizes(Surveys place, Sizes sizes) { *(Sizes*)place = sizes; }
PL_FUNCTION Kept history_at(History place) { return *place; }
PL_FUNCTION void put_history(History place, Kept kept) { *place = kept; }
#endif

// The most that the history outweighs a sample on a pixel's centre: at rest, and when it is blurred by moving.
constexpr float WEIGHT_AT_REST = 8, WEIGHT_IN_MOTION = 1.5f;
// What the enlarged input counts for, so that a pixel with no history and no near sample has a colour.
constexpr float WEIGHT_OF_GUESS = 0.004f;
// Beside this much weight the enlarged input cannot be seen, and the nearest sample stands in for it.
constexpr float WEIGHT_THAT_HIDES_GUESS = 0.2f;
// Depths further apart than this share of the nearer one are of two surfaces.
constexpr float SAME_SURFACE = 0.05f;
// How far a history of the same surface is pulled into the range of its neighbourhood. The nine samples can all miss
// a thin line, so pulling all the way would break it up.
constexpr float PULL = 0.25f;
// How quickly a history that its neighbourhood contradicts loses its weight.
constexpr float DISTRUST = 20;
// A sample counts for nothing beyond this many output pixels.
constexpr float REACH = 1.7f;
constexpr float BRIGHTEST = 65504, NEAREST = 1e30f;

// Where `a` is NaN, both give `b`.
#ifdef PL_TARGET_NVIDIA
PL_FUNCTION float least(float a, float b) { asm("min.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
PL_FUNCTION float most(float a, float b) { asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
PL_FUNCTION float reciprocal(float v) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(v)); return v; }
#else
PL_FUNCTION float least(float a, float b) { return lower(b, a); }
PL_FUNCTION float most(float a, float b) { return higher(b, a); }
PL_FUNCTION float reciprocal(float v) { return 1 / v; }
#endif

// a * b + c. A CPU may have no instruction that fuses them, and a shader's compiler fuses them by itself.
#if defined(PL_TARGET_HOST) || defined(VULKAN)
PL_FUNCTION float add_product(float a, float b, float c) { return a * b + c; }
#else
PL_FUNCTION float add_product(float a, float b, float c) { return pl_detail::fused(a, b, c); }
#endif

PL_FUNCTION pl_rgba add_product(pl_rgba a, float b, pl_rgba c) {
    return RGBA(add_product(a.r, b, c.r), add_product(a.g, b, c.g), add_product(a.b, b, c.b), add_product(a.a, b, c.a));
}

PL_FUNCTION pl_rgba blend(pl_rgba from, pl_rgba to, float share) { return add_product(to - from, share, from); }
PL_FUNCTION pl_rgba unpacked(pl_u32 first, pl_u32 second) {
    return RGBA(low_half(first), high_half(first), low_half(second), high_half(second));
}

// Light that a half can hold, so that no NaN or infinity reaches the history.
PL_FUNCTION pl_rgba finite(pl_rgba c) {
    return RGBA(least(most(c.r, 0), BRIGHTEST), least(most(c.g, 0), BRIGHTEST), least(most(c.b, 0), BRIGHTEST), 0);
}

// The scratch buffers hold two pages each, which take turns.
PL_FUNCTION pl_u32 page_of(pl_u32 count, pl_u32 room) { return count % 2u == 1u ? room : 0u; }

PL_FUNCTION bool fits(int width, int height, pl_u32 room) { return is_product_within(pl_u32(width), pl_u32(height), room); }

PL_FUNCTION int within(int at, int size) { return at < 0 ? 0 : at < size ? at : size - 1; }

// Finds the range of colours around each input texel, and the motion of the nearest surface there, so that the
// smoothed edge of an object moves with the object.
TEMPLATE4(Colour, Depth, Motion, Memory)
PL_FUNCTION Survey survey_of(SOURCE colour, SOURCE depth, SOURCE motion, int x, int y) {
    pl_rgba own = finite(pl_load WITH2(Colour, Memory)(colour, x, y)), low = own, high = own;
    float nearest = -1;
    int front_x = x, front_y = y;
    UNROLLED_IF(Memory != PL_ANY) for (int tap = 0; tap < 9; ++tap) {
        int i = x - 1 + tap % 3, j = y - 1 + tap / 3;
        pl_rgba c = pl_load WITH2(Colour, Memory)(colour, i, j);
        low = RGBA(least(c.r, low.r), least(c.g, low.g), least(c.b, low.b), 0);
        high = RGBA(most(c.r, high.r), most(c.g, high.g), most(c.b, high.b), 0);
        float nearness = pl_load WITH2(Depth, Memory)(depth, i, j).r;
        if (nearness > nearest) nearest = nearness, front_x = i, front_y = j;
    }
    pl_rgba moved = pl_load WITH2(Motion, Memory)(motion, front_x, front_y);
    low = finite(low), high = finite(high);
    Survey survey = {{halves(low.r, high.r), halves(low.g, high.g), halves(low.b, high.b)},
                     least(nearest, NEAREST), {halves(own.r, own.g), halves(own.b, 0)}, moved.r, moved.g};
    return survey;
}

#ifdef VULKAN
#define survey_known survey_of
#else
// With the formats and the memory known, all the loads are in flight together.
PL_FUNCTION Survey survey_known(SOURCE colour, SOURCE depth, SOURCE motion, int x, int y) {
    bool usual = colour.format == PL_RGBA16_FLOAT && motion.format == PL_RG16_FLOAT &&
                 (depth.format == PL_D32_FLOAT || depth.format == PL_R32_FLOAT);
    int memory = usual && depth.memory == colour.memory && motion.memory == colour.memory ? colour.memory : -1;
    if (memory == PL_LINEAR) return survey_of<PL_RGBA16_FLOAT, PL_R32_FLOAT, PL_RG16_FLOAT, PL_LINEAR>(colour, depth, motion, x, y);
#ifndef PL_LINEAR_ONLY
    if (memory == PL_TEXTURE) return survey_of<PL_RGBA16_FLOAT, PL_R32_FLOAT, PL_RG16_FLOAT, PL_TEXTURE>(colour, depth, motion, x, y);
    if (memory == PL_SURFACE) return survey_of<PL_RGBA16_FLOAT, PL_R32_FLOAT, PL_RG16_FLOAT, PL_SURFACE>(colour, depth, motion, x, y);
#endif
    return survey_of<PL_ANY, PL_ANY, PL_ANY, PL_ANY>(colour, depth, motion, x, y);
}
#endif

PL_FUNCTION void survey_texel(SOURCE colour, SOURCE depth, SOURCE motion, SOURCE exposure, int output_width,
                              int output_height, Surveys surveys, Frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(colour, x, y) || !fits(colour.width, colour.height, frame.input_room)) return;
    Surveys page = surveys + page_of(frame.count, frame.input_room + 1u);
    if (x == 0 && y == 0) {
        float width = float(colour.width), height = float(colour.height);
        float factor = frame.has_exposure != 0u ? pl_load(exposure, 0, 0).r : 1;
        float white = factor > 0 ? most(least(1 / factor, BRIGHTEST), 1 / BRIGHTEST) : 1;
        Sizes sizes = {width / float(output_width), height / float(output_height), float(output_width) / width,
                       float(output_height) / height, colour.width, colour.height, white, 0};
        put_sizes(page, sizes);
    }
    put_survey(page + pl_u32(1 + y * colour.width + x), survey_known(colour, depth, motion, x, y));
}

struct Taps {
    float weights[4];
};

PL_FUNCTION Taps catmull_rom(float t) {
    float square = t * t;
    Taps taps = {{add_product(add_product(-0.5f, t, 1), t, -0.5f) * t, add_product(add_product(1.5f, t, -2.5f), square, 1),
                  add_product(add_product(-1.5f, t, 2), t, 0.5f) * t, add_product(0.5f, t, -0.5f) * square}};
    return taps;
}

// An index that varies would put the weights in local memory.
PL_FUNCTION float pick(Taps taps, int i) {
    return i == 0 ? taps.weights[0] : i == 1 ? taps.weights[1] : i == 2 ? taps.weights[2] : taps.weights[3];
}

PL_FUNCTION pl_rgba kept_at(History page, int index) {
    Kept kept = history_at(page + index);
    return unpacked(kept.first, kept.second);
}

// Texel centres have whole coordinates, and neither is -1 or less. A bilinear sample would blur the history a little more
// on every frame. The four corners count for at most 1 / 256 each, so their neighbours in the row stand in for them.
PL_FUNCTION pl_rgba cubic(History page, int width, int height, float x, float y) {
    int left = int(x + 1) - 2, top = int(y + 1) - 2;
    Taps across = catmull_rom(x - float(left + 1)), down = catmull_rom(y - float(top + 1));
    float w[4] = {across.weights[0], across.weights[1], across.weights[2], across.weights[3]};
    pl_rgba sum = {0, 0, 0, 0};
    if (left >= 0 && top >= 0 && left + 4 <= width && top + 4 <= height) {
        UNROLLED for (int j = 0; j < 4; ++j) {
            History row = page + pl_u32((top + j) * width + left);
            bool is_outer = j % 3 == 0;
            pl_rgba part = kept_at(row, 1) * (is_outer ? w[0] + w[1] : w[1]);
            part = add_product(kept_at(row, 2), is_outer ? w[2] + w[3] : w[2], part);
            if (!is_outer) part = add_product(kept_at(row, 3), w[3], add_product(kept_at(row, 0), w[0], part));
            sum = add_product(part, down.weights[j], sum);
        }
        return sum;
    }
    // Few pixels are at an edge, and a loop spares the others' registers.
    ROLLED for (int tap = 0; tap < 16; ++tap) {
        pl_rgba kept = kept_at(page, within(top + (tap >> 2), height) * width + within(left + (tap & 3), width));
        sum = add_product(kept, pick(across, tap & 3) * pick(down, tap >> 2), sum);
    }
    return sum;
}

// How a pixel of the history differs from the four around it.
PL_FUNCTION pl_rgba detail_at(History page, int width, int height, int x, int y) {
    pl_rgba sum = {0, 0, 0, 0};
    ROLLED for (int tap = 0; tap < 5; ++tap) {
        int i = within(x + int(tap == 1) - int(tap == 2), width), j = within(y + int(tap == 3) - int(tap == 4), height);
        sum = add_product(kept_at(page, j * width + i), tap > 0 ? -0.25f : 1.0f, sum);
    }
    return sum;
}

// Bilinear, at a place in texels. It is a loop because few pixels need it, and registers are what limits the others.
TEMPLATE(Colour) PL_FUNCTION pl_rgba enlarged(SOURCE colour, float x, float y) {
    int left = int(x + 1.5f) - 2, top = int(y + 1.5f) - 2;
    float across = x - 0.5f - float(left), down = y - 0.5f - float(top);
    pl_rgba sum = {0, 0, 0, 0};
    ROLLED for (int tap = 0; tap < 4; ++tap) {
        float weight = (tap % 2 == 1 ? across : 1 - across) * (tap >= 2 ? down : 1 - down);
        sum = add_product(pl_load WITH(Colour)(colour, left + (tap & 1), top + (tap >> 1)), weight, sum);
    }
    return sum;
}

PL_FUNCTION float into_range(float v, pl_u32 range) { return least(most(v, low_half(range)), high_half(range)); }

// Makes one output pixel from where it was in the history, and from this frame's nearest sample.
TEMPLATE(Colour)
PL_FUNCTION pl_rgba gather(SOURCE colour, TARGET to, Surveys surveys, History history,
                           Frame frame, int x, int y) {
    Surveys page = surveys + page_of(frame.count, frame.input_room + 1);
    Surveys last_page = surveys + page_of(frame.count - 1, frame.input_room + 1);
    History last_history = history + page_of(frame.count - 1, frame.output_room);
    Sizes now = sizes_at(page), last = sizes_at(last_page);
    float width = float(to.width), height = float(to.height);
    float at_x = add_product(float(x) + 0.5f, now.input_x, -frame.jitter_x);
    float at_y = add_product(float(y) + 0.5f, now.input_y, -frame.jitter_y);
    int i = int(least(most(at_x, 0), float(now.width) - 1)), j = int(least(most(at_y, 0), float(now.height) - 1));
    Survey around = survey_at(page + (1 + j * now.width + i));
    float off_x = (float(i) + 0.5f - at_x) * now.output_x, off_y = (float(j) + 0.5f - at_y) * now.output_y;
    float closeness = most(add_product(add_product(off_x, off_x, off_y * off_y), -1 / (REACH * REACH), 1), 0);
    float weight = (closeness * closeness) * (closeness * closeness);

    pl_rgba past = {0, 0, 0, 0};
    float step_x = around.motion_x * width, step_y = around.motion_y * height;
    float was_x = float(x) + step_x, was_y = float(y) + step_y;
    bool has_past = frame.count > 0 && last.width > 0 && was_x > -1 && was_x < width && was_y > -1 && was_y < height;
    if (has_past) {
        int was_i = within(int((was_x + 0.5f) * last.input_x), last.width);
        int was_j = within(int((was_y + 0.5f) * last.input_y), last.height);
        float nearness = survey_at(last_page + (1 + was_j * last.width + was_i)).nearness;
        float haste = least(4 * (size_of(step_x) + size_of(step_y)), 1);
        float limit = add_product(WEIGHT_IN_MOTION - WEIGHT_AT_REST, haste, WEIGHT_AT_REST);
        pl_rgba found = cubic(last_history, to.width, to.height, was_x, was_y);
        found.r *= frame.history_gain, found.g *= frame.history_gain, found.b *= frame.history_gain;
        past = RGBA(into_range(found.r, around.range[0]), into_range(found.g, around.range[1]), into_range(found.b, around.range[2]), 0);
        // Above white, a difference counts by its share of the brightness.
        float brightness = most(most(past.r, past.g), most(past.b, now.white));
        if (size_of(nearness - around.nearness) <= SAME_SURFACE * most(nearness, around.nearness))
            past = blend(found, past, PULL);
        float contradiction = size_of(found.r - past.r) + size_of(found.g - past.g) + size_of(found.b - past.b);
        past.a = least(most(found.a, 0), limit) * brightness * reciprocal(add_product(DISTRUST, contradiction, brightness));
    }

    float total = past.a + weight + WEIGHT_OF_GUESS, alpha = 1;
    pl_rgba fresh = unpacked(around.own[0], around.own[1]);
    if (total < WEIGHT_THAT_HIDES_GUESS || frame.alpha != 0) {
        pl_rgba guess = enlarged WITH(Colour)(colour, at_x, at_y);
        if (frame.alpha != 0) alpha = guess.a;
        if (total < WEIGHT_THAT_HIDES_GUESS) fresh = blend(finite(guess), fresh, weight * reciprocal(weight + WEIGHT_OF_GUESS));
    }
    pl_rgba result = finite(blend(fresh, past, past.a * reciprocal(total)));
    Kept kept = {halves(result.r, result.g), halves(result.b, total)};
    put_history(history + page_of(frame.count, frame.output_room) + (y * to.width + x), kept);
    // The history stays as it is, or each frame would sharpen it again.
    if (frame.sharpness != 0 && has_past) {
        pl_rgba detail = detail_at(last_history, to.width, to.height, int(was_x + 0.5f), int(was_y + 0.5f));
        result = finite(add_product(detail, frame.sharpness * frame.history_gain, result));
    }
    return RGBA(result.r, result.g, result.b, alpha);
}

TEMPLATE(Colour)
PL_FUNCTION void accumulate_as(SOURCE colour, TARGET to, Surveys surveys, History history, Frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(to, x, y)) return;
    pl_rgba result = fits(colour.width, colour.height, frame.input_room) && fits(to.width, to.height, frame.output_room)
                         ? gather WITH(Colour)(colour, to, surveys, history, frame, x, y)
                         : enlarged WITH(Colour)(colour, (float(x) + 0.5f) * float(colour.width) * reciprocal(float(to.width)),
                                            (float(y) + 0.5f) * float(colour.height) * reciprocal(float(to.height)));
    if (to.format == PL_RGBA16_FLOAT) pl_store WITH(PL_RGBA16_FLOAT)(to, x, y, result);
    else pl_store(to, x, y, result);
}

#if defined(SHADER_survey)
layout(push_constant) uniform Values { int output_width, output_height; Frame frame; } values;
void main() {
    survey_texel(pl_input(0), pl_input(1), pl_input(2), pl_input(3), values.output_width, values.output_height, 0u, values.frame);
}
#elif defined(SHADER_accumulate)
layout(push_constant) uniform Values { Frame frame; } values;
void main() { accumulate_as(pl_input(0), pl_output(0), 0u, 0u, values.frame); }
#else
PL_KERNEL void survey(pl_plane colour, pl_plane depth, pl_plane motion, pl_plane exposure, Surveys surveys,
                      int output_width, int output_height, Frame frame) {
    survey_texel(colour, depth, motion, exposure, output_width, output_height, surveys, frame);
}

PL_KERNEL void accumulate(pl_plane colour, pl_plane to, Surveys surveys, History history, Frame frame) {
    accumulate_as<PL_ANY>(colour, to, surveys, history, frame);
}

// Each pixel waits for three loads in a row. With the colour's format known it takes fewer registers, so more run at once.
PL_KERNEL void accumulate_halves(pl_plane colour, pl_plane to, Surveys surveys, History history, Frame frame) {
    accumulate_as<PL_RGBA16_FLOAT>(colour, to, surveys, history, frame);
}
#endif
