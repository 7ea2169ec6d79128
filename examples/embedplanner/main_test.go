package main

func Example() {
	main()
	// Output:
	// deploy: start vm, start cache; install db; open db; start api; start web (cost 69)
	// vm failed: stop web; stop api; release vm; start vm; install db; open db; restart api; restart web (cost 71)
	// cache failed: release cache; start cache (cost 2)
}
