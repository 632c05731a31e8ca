// Checks a sum, and then becomes the command that its arguments name, if they name one.
#include <unistd.h>

long plugin(long count);

int main(int count, char** words) {
  if (plugin(100) != 5050) return 1;
  return count > 1 ? execvp(words[1], words + 1) : 0;
}
