public class Busy {
    static long mix(long value) {
        for (int i = 0; i < 1000; i++) value = value * 31 + (value >>> 7);
        return value;
    }

    public static void main(String[] arguments) {
        long value = 1;
        for (int i = 0; i < 1500000; i++) value = mix(value);
        System.out.println(value);
    }
}
