// A library with two frames between its caller and its callee.
#include "work.h"

NOINLINE static void inner(void (*function)(void))
{
	volatile char room[200] = {0};
	function();
	room[1] = room[0];
}

void call_back(void (*function)(void));
void call_back(void (*function)(void))
{
	inner(function);
	__asm__ volatile("" ::: "memory");
}
