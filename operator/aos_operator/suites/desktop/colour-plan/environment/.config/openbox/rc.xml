<openbox_config xmlns="http://openbox.org/3.4/rc">
  <desktops><number>1</number></desktops>
  <applications>
    <application title="mtPaint*" type="normal"><maximized>yes</maximized></application>
    <application title="Settings Toolbar"><position force="yes"><x>-0</x><y>-40</y></position></application>
  </applications>
</openbox_config>
