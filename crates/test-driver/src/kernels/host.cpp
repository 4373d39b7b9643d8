// Describes a kernel that is built as host code, so that the test driver can unpack its arguments and run its grid.
#include <cstring>
#include <type_traits>
#include <utility>

#include "planelink_kernel.h"

namespace pl_host {

// As in source.rs.
enum : pl_u32 { value, pointer, plane, wide_integer };
struct parameter { pl_u32 size, alignment, kind; };
struct description {
    pl_u32 count;
    const parameter* parameters;
    void (*run)(const void* const* arguments, int columns, int rows);
};

template <class T> constexpr parameter describe() {
    pl_u32 kind = std::is_same_v<T, pl_plane> ? plane : std::is_pointer_v<T> ? pointer
                : std::is_integral_v<T> && sizeof(T) == 8 ? wide_integer : value;
    return {sizeof(T), alignof(T), kind};
}

template <class T> T unpack(const void* bytes) {
    T argument;
    std::memcpy(&argument, bytes, sizeof(T));
    return argument;
}

template <auto Kernel> struct entry;
template <class... Parameters, void (*Kernel)(Parameters...)> struct entry<Kernel> {
    template <std::size_t... Index>
    static void run_all(const void* const* arguments, int columns, int rows, std::index_sequence<Index...>) {
        for (int y = 0; y < rows; ++y) {
            for (int x = 0; x < columns; ++x) {
                pl_host_thread() = {x, y};
                Kernel(unpack<Parameters>(arguments[Index])...);
            }
        }
    }
    static void run(const void* const* arguments, int columns, int rows) {
        run_all(arguments, columns, rows, std::index_sequence_for<Parameters...>());
    }
    static constexpr parameter parameters[] = {describe<Parameters>()..., {}};
    static constexpr description described = {sizeof...(Parameters), parameters, run};
};

}  // namespace pl_host

#define PL_HOST_ENTRY(name) extern "C" const pl_host::description pl_host_##name = pl_host::entry<name>::described;
