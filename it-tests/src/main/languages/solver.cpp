// solver KERNEL_MS: waits for a kernel in a C++ template. Tests locate the call by its trailing comment.
#include <cstdlib>

extern "C" int wait_for_kernel(long long kernel_ms);

namespace fields {
template <class Value>
struct Solver {
  __attribute__((noinline)) int relax(Value kernel_ms) {
    return wait_for_kernel(kernel_ms) != 0;  // at relax
  }
};
}  // namespace fields

int main(int argc, char **argv) { return argc != 2 || fields::Solver<long>().relax(std::atol(argv[1])); }
