/* An OpenMP target region that runs for a given duration or traps. Builds as a JNI library and as a program. */
#include <jni.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#pragma omp declare target
static long long get_device_nanos(void) {
  long long time_ns = 0;
#if defined __NVPTX__
  __asm__ volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
#elif !defined __clang__
  time_ns = (long long)(omp_get_wtime() * 1e9); /* GCC preprocesses once for both host and device */
#endif
  return time_ns;
}
#pragma omp end declare target

/* Runs the region for `millis`, or traps if `millis` is negative. Returns 1 if OpenMP fell back to the host. */
int solve(long long millis) {
  int ran_on_host = 0;
#pragma omp target map(tofrom : ran_on_host)
  {
    ran_on_host = omp_is_initial_device();
    if (millis < 0) __builtin_trap();
    for (long long start_ns = get_device_nanos();
         !ran_on_host && get_device_nanos() - start_ns < (millis < 25000 ? millis : 25000) * 1000000;)
      continue;
  }
  return ran_on_host;
}

JNIEXPORT jint JNICALL Java_io_stallwatch_jobs_Bindings_runTargetRegion(JNIEnv *env, jclass type, jlong millis) {
  (void)env, (void)type;
  return solve(millis);
}

int main(int argc, char **argv) { return printf("result %d\n", solve(argc > 1 ? atoll(argv[1]) : 0)) < 0; }
