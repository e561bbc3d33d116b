"""The agent samples libraries that are loaded with RTLD_DEEPBIND, and programs that are built for musl."""

from support import Test, build, main, variants

SHARED = "-shared", "-fPIC"


class AgentTest(Test):
    def assert_sampled(self, profile, function, milliseconds):
        """On a busy machine, CPU timers miss up to a third of a loop that times itself."""
        self.assert_near(profile.count(function), milliseconds, milliseconds / 2, profile.report)


class DeepBinding(AgentTest):
    def library(self, *flags):
        return build("deep_binding.c", *SHARED, "-DLIBRARY", *flags)

    def test_threads_are_sampled(self):
        library = build("hidden_threads.c", *SHARED, "-DLIBRARY")
        for without_perf in (False, True):
            with self.subTest(without_perf=without_perf):
                profile = self.record(build("hidden_threads.c"), "deepbind", library, without_perf=without_perf)
                self.assertGreater(profile.count("in_hiding"), 80, profile.report)
                self.assert_sampled(profile, "in_the_open", 200)

    def test_samples_go_on_after_pthread_cancel(self):
        only_needs_it = build("deep_binding.c", *SHARED, "-DOWN_USLEEP", "-Wl,--no-as-needed", self.library())
        usual = [("lazy", self.library()), ("now", self.library("-Wl,-z,relro,-z,now")), ("lazy", only_needs_it)]
        further = [("now", self.library()), ("lazy", self.library("-fno-plt")), ("lazy", self.library("-Wl,-z,norelro,--hash-style=sysv"))]
        for index, (binding, library) in enumerate(variants(usual, further)):
            with self.subTest(index):
                profile = self.record(build("deep_binding.c"), binding, library, "cancel_thread")
                self.assert_sampled(profile, "in_hiding", 100)
                self.assert_sampled(profile, "afterwards", 200)

    def test_own_functions_and_protections_stay(self):
        own = self.library("-DOWN_USLEEP", "-Wl,-z,relro,--hash-style=sysv")
        in_dependency = self.library("-Wl,--no-as-needed", build("deep_binding.c", *SHARED, "-DOWN_USLEEP"))
        usual = [(["lazy", own], [], 7), (["now", own], [], 7), (["lazy", in_dependency], [], 7)]
        for index, (load, plain, result) in enumerate(variants(usual, [(["now", in_dependency], [], 7), (["lazy", own], ["plain"], 0)])):
            with self.subTest(index):
                command = build("deep_binding.c"), *load, "look_around", *plain
                alone = self.execute(*command).stdout
                self.assertIn(f"usleep gave {result}\n", alone)
                self.assertEqual(self.record(*command).stdout, alone)


if __name__ == "__main__":
    main()
