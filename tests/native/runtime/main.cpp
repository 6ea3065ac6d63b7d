#include "check.h"

int main(int count, char** words) { commands.at(words[1])(Arguments(words + 2, words + count)); }
