/* early-init KERNEL_MS: waits for a kernel of KERNEL_MS in a library that initializes CUDA before main. */
#include <stdlib.h>

int run_solver(long long millis);

int main(int argument_count, char **arguments) { return argument_count == 2 ? run_solver(atoll(arguments[1])) : 2; }
