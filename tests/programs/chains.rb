# Known call chains, for the given seconds of CPU time.
#
# changing  runs few chains, each for some microseconds.
# shares    spends a quarter in light and the rest in heavy, whose first line takes a third of that.
# lines and brief are as in chains.py.
# waits     sleeps.
# threads   runs light and heavy, each in short threads and in a fiber of its own.
# replaced  frees each method before it makes the next, at much the same address.
require "zlib"

DATA_TO_SUM = "\0" * 5000

def spin(count)
  while count > 0
    count -= 1
  end
end

def checksum = Zlib.crc32(DATA_TO_SUM)

def left_inner = spin(60)

def left
  left_inner
  checksum
end

def key(item)
  spin(40)
  item
end

def right_inner = [3, 1, 2].sort_by { |item| key(item) }

def right = right_inner

def changing
  count = 200
  while (count -= 1) >= 0
    left
    right
  end
end

def light
  spin(30_000)
end

def heavy
  spin(30_000)
  spin(60_000)
end

def shares
  light
  heavy
end

def lines(i = 0)
  i += 1 while i < 10_000 # 1 of 6
  i += 1 while i < 30_000 # 2 of 6
  i += 1 while i < 60_000 # 3 of 6
end

def once = spin(60)

def thrice = spin(60)

def brief(count = 300)
  while (count -= 1) >= 0
    once
    thrice
    thrice
    thrice
  end
end

def waits = sleep(60)

def in_thread = 20.times { light }

def in_fiber
  loop do
    heavy
    Fiber.yield
  end
end

def threads
  Array.new(8) { Thread.new { in_thread } }.each(&:join)
  fiber = Fiber.new { in_fiber }
  50.times { fiber.resume }
end

def run_even(object) = object.even

def run_odd(object) = object.odd

def replaced
  %w[even odd].each do |name|
    object = Object.new
    object.instance_eval("def #{name} = spin(1_000_000)")
    send("run_#{name}", object)
    object = nil
    GC.start
  end
end

def cpu_time = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def wall_time = Process.clock_gettime(Process::CLOCK_MONOTONIC)

# A busy machine tends to preempt a thread as it asks for its CPU time, so that is asked for seldom.
def main
  puts "ready"
  $stdout.flush
  work = ARGV[0].to_sym
  finish = cpu_time + Float(ARGV[1])
  while (rest = finish - cpu_time) > 0
    pause = wall_time + rest
    send(work) while wall_time < pause
  end
end

main
