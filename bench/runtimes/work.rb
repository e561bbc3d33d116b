# Calls, allocation and a hash table, as in work.py.

def fibonacci(n)
  n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2)
end

table = {}
$stdout.sync = true
$stdin.each_line do
  6000.times { |i| table["key#{i % 5000}"] = fibonacci(8 + i % 3) }
  puts "done"
end
