cmake_minimum_required(VERSION 3.16)
project(invert C)

find_package(planelink 0.1 REQUIRED)
find_package(Vulkan REQUIRED)

add_executable(invert invert.c renderer.c)
target_link_libraries(invert PRIVATE planelink::planelink Vulkan::Vulkan)

add_executable(invert_static invert.c renderer.c)
target_link_libraries(invert_static PRIVATE planelink::static Vulkan::Vulkan)
