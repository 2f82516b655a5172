/*
 * If the command of `stallwatch run` is a launcher such as mpirun, and it fails, prints the job report of its ranks
 * before the process exits. Runs on the exiting thread; not signal-safe.
 */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/preload.h"
#include "process/subprocess.h"
#include "record/directory.h"
#include "util/string_buffer.h"

static char launch_id[64]; /* "PID-START": the command's process id and its start time in seconds */
static char **report_command;
static char *record_directory, *report_dir;

static bool is_run_command(void) { return atoll(launch_id) == getpid(); }

enum { MIN_RANK_COUNT = 2 };

/* Adds the records in `directory` that were written since the launch to the int at `context`. */
static void count_new_records(const char *directory, void *context) {
  int *record_count = context;
  long long start_time = atoll(strchr(launch_id, '-') + 1) - 1; /* file timestamps use a coarser clock */
  DIR *records = opendir(directory);
  if (!records) return;
  struct stat file;
  for (struct dirent *entry; *record_count < MIN_RANK_COUNT && (entry = readdir(records));)
    *record_count += strstr(entry->d_name, ".rec") && !fstatat(dirfd(records), entry->d_name, &file, 0) &&
                     file.st_mtime >= start_time;
  closedir(records);
}

/* Most failing commands have no ranks; this check avoids starting a JVM for them. */
static bool has_new_records(void) {
  int record_count = 0;
  sw_visit_record_directories(record_directory, count_new_records, &record_count);
  return record_count >= MIN_RANK_COUNT;
}

static void print_job_report(int status, void *unused) {
  (void)unused;
  if (!status || !is_run_command() || !has_new_records()) return;
  char *argv[64] = {0};
  size_t count = 0;
  while (report_command[count] && count + 4 < ARRAY_LENGTH(argv)) argv[count] = report_command[count], count++;
  argv[count++] = launch_id;
  argv[count++] = record_directory;
  argv[count++] = report_dir;
  sw_run_subprocess(&(struct sw_subprocess){
      .argv = argv, .environment = (char *[]){"LC_ALL=C.UTF-8", NULL}, .timeout_ns = 30 * NS_PER_SECOND});
}

void sw_register_job_report_hook(const struct sw_settings *settings, char **command) {
  const char *id = getenv("_STALLWATCH_LAUNCH");
  if (id) sw_copy_string(launch_id, sizeof launch_id, id);
  if (!*command || !strchr(launch_id, '-') || !is_run_command()) return;
  report_command = command;
  if ((record_directory = strdup(settings->record_directory)) && (report_dir = strdup(settings->report_dir)))
    on_exit(print_job_report, NULL);
}
