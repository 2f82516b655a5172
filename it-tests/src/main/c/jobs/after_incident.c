/*
 * after_incident fault|stall SCENARIO: runs SCENARIO on the main thread after a fatal GPU error ("fault"), or while
 * another thread is stalled ("stall"). A scenario takes a few seconds or never returns.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

enum { CHUNK_COUNT = 30, CHUNK_BYTES = 1 << 20, CHUNK_INTERVAL_US = 100000, SAVED_EXIT_CODE = 20, STALL_MS = 25000 };

static char chunk[CHUNK_BYTES];
static const char *scenario;

static int is_scenario(const char *name) { return !strcmp(scenario, name); }
static int create_file(const char *name) { return open(name, O_RDWR | O_CREAT, 0600); }

/*
 * Returns a socket whose peer reads one chunk every `read_interval_us`. A double fork detaches the peer from this
 * process.
 */
static int connect_to_reader(int read_interval_us) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets)) exit(2);
  if (!fork()) {
    close(sockets[0]);
    if (!fork())
      while (recv(sockets[1], chunk, CHUNK_BYTES, MSG_WAITALL) > 0) usleep((unsigned)read_interval_us);
    _exit(0);
  }
  close(sockets[1]);
  return sockets[0];
}

static void write_checkpoint(void) {
  FILE *pipe = is_scenario("pipe") ? popen("cat >/dev/null", "w") : NULL;
  int descriptor = pipe ? fileno(pipe)
                   : is_scenario("socket") || is_scenario("one-send")
                       ? connect_to_reader(is_scenario("socket") ? 0 : CHUNK_INTERVAL_US)
                       : create_file("saved");
  if ((is_scenario("in-place") || is_scenario("mapping")) && ftruncate(descriptor, CHUNK_COUNT * CHUNK_BYTES)) exit(2);
  char *mapping = mmap(NULL, CHUNK_COUNT * CHUNK_BYTES, PROT_READ | PROT_WRITE,
                       is_scenario("mapping") ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                       is_scenario("mapping") ? descriptor : -1, 0);
  if (is_scenario("one-send") && send(descriptor, mapping, CHUNK_COUNT * CHUNK_BYTES, 0) != CHUNK_COUNT * CHUNK_BYTES)
    exit(2);
  if (is_scenario("child") && system("for i in $(seq 30); do head -c 1000000 /dev/zero >saved; sleep 0.1; done"))
    exit(2);
  for (int i = 0; i < CHUNK_COUNT && !is_scenario("one-send") && !is_scenario("child");
       i++, usleep(CHUNK_INTERVAL_US)) {
    char name[32];
    size_t write_bytes = is_scenario("slowly") ? 40 : is_scenario("small-files") ? 2000 : CHUNK_BYTES;
    if (is_scenario("small-files")) close(descriptor), sprintf(name, "saved.%d", i), descriptor = create_file(name);
    if (is_scenario("mapping"))
      memset(mapping + i * CHUNK_BYTES, 1, CHUNK_BYTES);
    else if ((is_scenario("socket") ? send(descriptor, chunk, write_bytes, 0) : write(descriptor, chunk, write_bytes)) <
             0)
      exit(2);
    if (is_scenario("small-files")) close(descriptor), descriptor = -1;
  }
  if (pipe) pclose(pipe);
  puts("saved"), fflush(stdout);
}

static void compute_on_cpu(void) {
  double sum = 0;
  for (time_t deadline = time(NULL) + 7; time(NULL) < deadline;)
    for (int i = 1; i < 1000000; i++) sum += 1.0 / i;
  printf("computed %d\n", sum > 0);
}

int cuMemAlloc_v2(void **, size_t);
int cuMemFree_v2(void *);

static long get_time_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/*
 * Computes for 250 ms per request, and then makes the GPU calls that `scenario` selects. Returns after 3.5 s, except
 * in the scenario "serves-on-gpu".
 */
static void serve_requests(void *buffer) {
  for (long start_ms = get_time_ms(); is_scenario("serves-on-gpu") || get_time_ms() - start_ms < 3500;) {
    for (long deadline = get_time_ms() + 250; get_time_ms() < deadline;) continue;
    if (is_scenario("serves-on-gpu") || (is_scenario("serves-after-retries") && get_time_ms() - start_ms < 900))
      job_launch("spin", 0);
    if (is_scenario("serves-and-frees") || is_scenario("serves-on-gpu")) cuMemFree_v2(buffer);
  }
  puts("served"), fflush(stdout);
}

static void print_atexit_message(void) { puts("atexit ran"); }

static void *run_stalled_kernel(void *unused) { return job_set_context(), job_run_spin_kernel(STALL_MS), unused; }

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  scenario = argv[2];
  pthread_t thread;
  atexit(print_atexit_message);
  job_start();
  void *buffer;
  if (cuMemAlloc_v2(&buffer, CHUNK_BYTES)) return 2;
  int is_fault = !strcmp(argv[1], "fault");
  if (is_fault)
    job_trigger_fault();
  else
    pthread_create(&thread, NULL, run_stalled_kernel, NULL);
  FILE *log_file = is_scenario("logs") ? fopen("progress.txt", is_fault ? "a" : "w") : NULL;
  while (log_file)
    fprintf(log_file, "step %d, loss 0.25, waiting for the next batch\n", 7), fflush(log_file), usleep(10000);
  while (is_scenario("retries")) job_synchronize();
  while (is_scenario("computes-indefinitely")) compute_on_cpu();
  while (is_scenario("spins")) sched_yield();
  while (is_scenario("sleeps")) pause();
  if (is_scenario("reads-stdin")) return getchar();
  if (is_scenario("exits-with-zero")) _exit(0);
  if (!strncmp(scenario, "serves-", 7)) return serve_requests(buffer), SAVED_EXIT_CODE;
  is_scenario("computes") ? compute_on_cpu() : write_checkpoint();
  if (!is_fault) pthread_join(thread, NULL);
  return SAVED_EXIT_CODE;
}
