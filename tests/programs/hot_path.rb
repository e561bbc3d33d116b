# Spends its time in outer > middle > leaf.
def leaf
  sum = i = 0
  sum += (i += 1) ^ (sum >> 3) while i < 20_000
  sum
end

def middle
  leaf + 1
end

def outer(seconds)
  finish = Time.now + seconds
  middle while Time.now < finish
end

outer(Float(ARGV[0]))
puts "result #{middle}"
