CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, amount REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150000)
INSERT INTO orders SELECT i, printf('customer-%d', i * 7919 % 12007), i * 31 % 1000 / 10.0 FROM n;
CREATE INDEX by_customer ON orders(customer);
SELECT customer, round(sum(amount)) FROM orders GROUP BY customer ORDER BY 2 DESC, 1 LIMIT 3;
SELECT count(*) FROM orders a JOIN orders b ON a.customer = b.customer WHERE a.amount < b.amount;
