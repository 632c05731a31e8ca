// A library for worker.cc. Built at another level, it has other instructions at the same offsets.
__attribute__((noipa)) long plugin_add(long sum, long value) { return sum + value; }

long plugin(long count) {
  long sum = 0;
  for (long i = 1; i <= count; i++) sum = plugin_add(sum, i);
  return sum;
}
