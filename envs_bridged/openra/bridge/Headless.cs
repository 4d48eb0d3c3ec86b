using System.Reflection;

namespace RtsJax;

/// <summary>A window, a graphics card, a sound card and fonts that do nothing.</summary>
public class Headless : DispatchProxy
{
    public static T Make<T>() => Create<T, Headless>();

    protected override object Invoke(MethodInfo method, object[] arguments)
    {
        var type = method.ReturnType;
        if (type == typeof(void))
            return null;
        if (type == typeof(Size))
            return new Size(1024, 768);
        if (type == typeof(float))
            return 1f;
        if (type == typeof(bool))
            return true;
        if (type.IsArray)
            return Array.CreateInstance(type.GetElementType(), arguments is [int size] ? size : 0);
        if (type.IsInterface)
            return Create(type, typeof(Headless));
        return type.IsValueType ? Activator.CreateInstance(type) : null;
    }
}
