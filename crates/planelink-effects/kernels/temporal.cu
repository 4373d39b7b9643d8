// A temporal upscaler. Each frame's samples fall on other spots, and a history at full size gathers them.
// also generate: linear amd
#include "planelink_kernel.h"

// As src/temporal.rs passes it.
struct Frame {
    pl_u64 input_room, output_room;  // The texels that the scratch has room for.
    float jitter_x, jitter_y;        // Where each sample lies from its texel's centre.
    pl_u32 count;                    // The frames that the history has seen.
};

// What the nine samples around an input texel say.
struct alignas(16) Survey {
    float low[3], motion_x;
    float high[3], motion_y;
    float nearness;
};

// The most that the history outweighs a sample on a pixel's centre: at rest, and when it is blurred by moving.
constexpr float WEIGHT_AT_REST = 8, WEIGHT_IN_MOTION = 1.5f;
// What the enlarged input counts for, so that a pixel with no history and no near sample has a colour.
constexpr float WEIGHT_OF_GUESS = 0.004f;
// Depths further apart than this share of the nearer one are of two surfaces.
constexpr float SAME_SURFACE = 0.05f;
// How far a history of the same surface is pulled into the range of its neighbourhood. The nine samples can all miss
// a thin line, so pulling all the way would break it up.
constexpr float PULL = 0.25f;
// How quickly a history that its neighbourhood contradicts loses its weight.
constexpr float DISTRUST = 20;
// A sample counts for nothing beyond this many output pixels.
constexpr float REACH = 1.7f;

PL_FUNCTION float least(float a, float b) { return a < b ? a : b; }
PL_FUNCTION float most(float a, float b) { return a > b ? a : b; }
PL_FUNCTION float size_of(float v) { return most(v, -v); }
PL_FUNCTION int whole_below(float v) { return (int)v - (v < (float)(int)v); }
PL_FUNCTION pl_rgba mix(pl_rgba from, pl_rgba to, float share) { return from + (to - from) * share; }

// The scratch buffers hold two pages each, which take turns.
template <class T> PL_FUNCTION T* page_of(T* pages, pl_u32 count, const pl_plane& plane) {
    return pages + (count & 1) * (pl_u32)(plane.width * plane.height);
}

PL_FUNCTION bool fits(const pl_plane& plane, pl_u64 room) { return (pl_u64)plane.width * (pl_u64)plane.height <= room; }

PL_FUNCTION int nearest_texel(float at, int size) { return (int)least(most(at, 0), (float)size - 1); }

// Finds the range of colours around each input texel, and the motion of the nearest surface there, so that the
// smoothed edge of an object moves with the object.
template <int Colour, int Depth, int Motion>
PL_FUNCTION Survey survey_of(const pl_plane& colour, const pl_plane& depth, const pl_plane& motion, int x, int y) {
    pl_rgba low = pl_load<Colour>(colour, x, y), high = low;
    float nearest = -1;
    int front_x = x, front_y = y;
    for (int j = y - 1; j <= y + 1; ++j) {
        for (int i = x - 1; i <= x + 1; ++i) {
            pl_rgba c = pl_load<Colour>(colour, i, j);
            low = {least(low.r, c.r), least(low.g, c.g), least(low.b, c.b), 0};
            high = {most(high.r, c.r), most(high.g, c.g), most(high.b, c.b), 0};
            float nearness = pl_load<Depth>(depth, i, j).r;
            if (nearness > nearest) nearest = nearness, front_x = i, front_y = j;
        }
    }
    pl_rgba moved = pl_load<Motion>(motion, front_x, front_y);
    return {{low.r, low.g, low.b}, moved.r, {high.r, high.g, high.b}, moved.g, nearest};
}

PL_KERNEL void survey(pl_plane colour, pl_plane depth, pl_plane motion, Survey* surveys, Frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(colour, x, y) || !fits(colour, frame.input_room)) return;
    bool usual = colour.format == PL_RGBA16_FLOAT && depth.format == PL_D32_FLOAT && motion.format == PL_RG16_FLOAT;
    page_of(surveys, frame.count, colour)[y * colour.width + x] =
        usual ? survey_of<PL_RGBA16_FLOAT, PL_D32_FLOAT, PL_RG16_FLOAT>(colour, depth, motion, x, y)
              : survey_of<PL_ANY, PL_ANY, PL_ANY>(colour, depth, motion, x, y);
}

// A page of the history as a plane. Alpha is the weight behind a pixel's colour.
PL_FUNCTION pl_plane picture_of(pl_u64* history, pl_u32 count, const pl_plane& out) {
    pl_u64 first = (pl_u64)page_of(history, count, out);
    return {first, 0, 0, 0, 8u * out.width, 0, 0, out.width, out.height, PL_RGBA16_FLOAT, PL_ABI, PL_LINEAR};
}

PL_FUNCTION float catmull_rom(float t, int tap) {
    return tap == 0 ? ((-0.5f * t + 1) * t - 0.5f) * t : tap == 1 ? (1.5f * t - 2.5f) * t * t + 1
         : tap == 2 ? ((-1.5f * t + 2) * t + 0.5f) * t : (0.5f * t - 0.5f) * t * t;
}

// Texel centres have whole coordinates. A bilinear sample would blur the history a little more on every frame.
PL_FUNCTION pl_rgba cubic(const pl_plane& page, float x, float y) {
    int left = whole_below(x), top = whole_below(y);
    pl_rgba sum = {0, 0, 0, 0};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            float weight = catmull_rom(x - (float)left, i) * catmull_rom(y - (float)top, j);
            sum = sum + pl_load<PL_RGBA16_FLOAT, PL_LINEAR>(page, left - 1 + i, top - 1 + j) * weight;
        }
    }
    return sum;
}

// Makes one output pixel from where it was in the history, and from this frame's nearest sample.
template <int Colour>
PL_FUNCTION void gather(const pl_plane& colour, const pl_plane& out, const Survey* surveys, pl_u64* history,
                        const Frame& frame, int x, int y) {
    float width = (float)out.width, height = (float)out.height;
    float scale_x = width / (float)colour.width, scale_y = height / (float)colour.height;
    float at_x = ((float)x + 0.5f) / scale_x - frame.jitter_x, at_y = ((float)y + 0.5f) / scale_y - frame.jitter_y;
    int i = nearest_texel(at_x, colour.width), j = nearest_texel(at_y, colour.height);
    Survey around = page_of(surveys, frame.count, colour)[j * colour.width + i];

    pl_rgba past = {0, 0, 0, 0};
    float step_x = around.motion_x * width, step_y = around.motion_y * height;
    float was_x = (float)x + step_x, was_y = (float)y + step_y;
    if (frame.count > 0 && was_x > -1 && was_x < width && was_y > -1 && was_y < height) {
        pl_rgba found = cubic(picture_of(history, frame.count - 1, out), was_x, was_y);
        past = {least(most(found.r, around.low[0]), around.high[0]), least(most(found.g, around.low[1]), around.high[1]),
                least(most(found.b, around.low[2]), around.high[2]), 0};
        int was_i = nearest_texel((was_x + 0.5f) / scale_x, colour.width);
        int was_j = nearest_texel((was_y + 0.5f) / scale_y, colour.height);
        float nearness = page_of(surveys, frame.count - 1, colour)[was_j * colour.width + was_i].nearness;
        if (size_of(nearness - around.nearness) < SAME_SURFACE * most(nearness, around.nearness))
            past = mix(found, past, PULL);
        float contradiction = size_of(found.r - past.r) + size_of(found.g - past.g) + size_of(found.b - past.b);
        float haste = least(4 * (size_of(step_x) + size_of(step_y)), 1);
        float limit = WEIGHT_AT_REST + (WEIGHT_IN_MOTION - WEIGHT_AT_REST) * haste;
        past.a = least(most(found.a, 0), limit) / (1 + DISTRUST * contradiction);
    }

    float off_x = ((float)i + 0.5f - at_x) * scale_x, off_y = ((float)j + 0.5f - at_y) * scale_y;
    float closeness = most(1 - (off_x * off_x + off_y * off_y) / (REACH * REACH), 0);
    float weight = closeness * closeness * closeness * closeness;
    pl_rgba guess = pl_sample<Colour>(colour, at_x / (float)colour.width, at_y / (float)colour.height);
    pl_rgba fresh = mix(guess, pl_load<Colour>(colour, i, j), weight / (weight + WEIGHT_OF_GUESS));
    float total = past.a + weight + WEIGHT_OF_GUESS;
    pl_rgba result = mix(fresh, past, past.a / total);

    pl_store<PL_RGBA16_FLOAT, PL_LINEAR>(picture_of(history, frame.count, out), x, y, {result.r, result.g, result.b, total});
    pl_store<Colour>(out, x, y, {result.r, result.g, result.b, 1});
}

PL_KERNEL void accumulate(pl_plane colour, pl_plane out, const Survey* surveys, pl_u64* history, Frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    if (!fits(colour, frame.input_room) || !fits(out, frame.output_room))
        pl_store(out, x, y, pl_sample(colour, ((float)x + 0.5f) / (float)out.width, ((float)y + 0.5f) / (float)out.height));
    else if (colour.format == PL_RGBA16_FLOAT && out.format == PL_RGBA16_FLOAT)
        gather<PL_RGBA16_FLOAT>(colour, out, surveys, history, frame, x, y);
    else
        gather<PL_ANY>(colour, out, surveys, history, frame, x, y);
}
