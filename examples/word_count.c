// word_count FILE: prints the most frequent words of a text. `make demo` traces it.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORDS = 4096, MAX_LENGTH = 32, SHOWN = 3 };

struct entry {
  char word[MAX_LENGTH];
  int count;
};

static struct entry table[MAX_WORDS];

int read_word(FILE* file, char* word) {
  int length = 0;
  for (int c = getc(file); c != EOF && (isalpha(c) || length == 0); c = getc(file)) {
    if (isalpha(c) && length < MAX_LENGTH - 1) word[length++] = (char)tolower(c);
  }
  word[length] = '\0';
  return length;
}

unsigned hash_word(const char* word) {
  unsigned hash = 0;
  while (*word) hash = hash * 31 + (unsigned char)*word++;
  return hash;
}

// Null if the table is full.
struct entry* find_entry(const char* word) {
  const unsigned hash = hash_word(word);
  for (unsigned step = 0; step < MAX_WORDS; step++) {
    struct entry* entry = &table[(hash + step) % MAX_WORDS];
    if (entry->count == 0 || strcmp(entry->word, word) == 0) return entry;
  }
  return NULL;
}

void count_words(FILE* file) {
  char word[MAX_LENGTH];
  while (read_word(file, word) > 0) {
    struct entry* entry = find_entry(word);
    if (entry && entry->count++ == 0) memcpy(entry->word, word, sizeof word);
  }
}

struct entry* most_frequent(void) {
  struct entry* best = &table[0];
  for (int i = 1; i < MAX_WORDS; i++) {
    if (table[i].count > best->count) best = &table[i];
  }
  return best;
}

void print_top(void) {
  for (int rank = 0; rank < SHOWN; rank++) {
    struct entry* entry = most_frequent();
    if (entry->count > 0) printf("%d %s\n", entry->count, entry->word);
    entry->count = 0;
  }
}

int main(int argc, char** argv) {
  FILE* file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file) {
    fputs("usage: word_count FILE\n", stderr);
    return 2;
  }
  count_words(file);
  print_top();
  return fclose(file) == 0 ? 0 : 1;
}
