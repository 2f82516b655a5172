/*
 * SIMULATED NVML, for tests only. Reports one GPU, whose state comes from SIM_NVML or else from the file "state" in
 * this library's directory. The state is a list of keywords, such as "ecc remap action=0". Without "action=", the
 * library models a driver that lacks the recovery-action field.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char state[256];

static int has_state(const char *keyword) { return strstr(state, keyword) != NULL; }

static int parse_state_number(const char *prefix) {
  return has_state(prefix) ? atoi(strstr(state, prefix) + strlen(prefix)) : 0;
}

static void read_state(void) {
  Dl_info library_info;
  char path[4096];
  if (getenv("SIM_NVML")) {
    snprintf(state, sizeof state, "%s", getenv("SIM_NVML"));
  } else if (dladdr(state, &library_info)) {
    snprintf(path, sizeof path, "%.*s/state", (int)(strrchr(library_info.dli_fname, '/') - library_info.dli_fname),
             library_info.dli_fname);
    FILE *file = fopen(path, "r");
    if (file && !fgets(state, sizeof state, file)) *state = 0;
    if (file) fclose(file);
  }
}

int nvmlInit_v2(void) {
  read_state();
  while (has_state("hangs")) pause();
  return has_state("no-driver") ? 9 : 0;
}

int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 1, 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
  return *device = device, index ? 2 : has_state("lost") ? 15 : parse_state_number("handle=");
}

int nvmlDeviceGetMinorNumber(void *device, unsigned *minor) { return *minor = 0, device ? 0 : 2; }

/* Has the layout of nvmlFieldValue_t. */
struct field {
  unsigned id, scope;
  long long timestamp, latency;
  int type, result;
  union {
    unsigned unsigned_value;
    double double_value;
  } value;
};

int nvmlDeviceGetFieldValues(void *device, int count, struct field *fields) {
  for (int i = 0; i < count; i++) {
    fields[i].type = 1;
    fields[i].result = fields[i].id == 230 && has_state("action=") ? 0 : 2;
    fields[i].value.unsigned_value = fields[i].result ? 0xdead : (unsigned)parse_state_number("action=");
  }
  return device ? 0 : 2;
}

int nvmlDeviceGetTotalEccErrors(void *device, int type, int counter_type, unsigned long long *error_count) {
  return *error_count = type == 1 && counter_type == 0 ? has_state("ecc") : 7 /* corrected or aggregate errors */,
         device ? 0 : 2;
}

int nvmlDeviceGetRemappedRows(void *device, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                              unsigned *failed) {
  return *corrected = *uncorrected = 1, *pending = has_state("remap"), *failed = has_state("no-spare-row"),
         device ? 0 : 2;
}
